"""Data files as people save them. They are written without the code under test."""

import csv
import json
from itertools import cycle

import pandas as pd

SUFFIXES = {"csv": ".csv", "semicolons": ".csv", "tsv": ".tsv", "jsonl": ".jsonl", "parquet": ".parquet", "folder": ""}

# Each has two rows or more, since all but its first are also selected.
AWKWARD = {
    "missing.csv": "x,n,flag,word\n1.5,1,TRUE,a\nNA,n/a,,NA\n#N/A,<NA>,false,\nnan,NaT,null,None\n-2e-3,+4,True, b \n",
    "codes.csv": "zip,id,gappy,edge\n007,1234567890123456789,1234567890123456,inf\n010,2,,-Infinity\n",
    "thousands.csv": 'a,b,c\n"1,200.5","1,200","1,2"\n\u22123.25,"2,400",3\n',
    "excel.csv": '\ufeffText;x;y;;\r\n"a; ""b""\r\nc";1.234,5;1,200;;\r\n;;;;\r\n007;-0,5;2,400;;\r\n',
    "points.csv": "x;y\n1.200;a\n2.400;b\n",
    "spaced.csv": ', name, x\n0, "Lee, A", .5\n\n1, Kim, 3.\n',
    "titled.csv": "Results\n\nrelease,share\n3.1,56%\n3.10,7%\n,\n3.1,8%\n",
    "row_names.tsv": 'said\tx\n1\t"Hello," he said\t0.5\n2\t"No.\t1\n',
    "list.json": '[{"prompt": "cot", "x": 1}, {"prompt": "cot", "x": "a"}, {"x": null}]',
    "bars.csv": "prompt|answer|x\nOne and one make|2|0.25\nNothing is|None|1e3\n",
    "totals.csv": "name,x\na,1.5\nb,2.5\nc,3\nTotal,7.01\n",
    "commas.tsv": "a, b\tx\none, two\t1\u00a0234,5\nthree\t0,25\n",
    "ragged.jsonl": '\ufeff{"x": 0.1, "n": 1}\n\n{}\n{"n": "2", "flag": true}\n{"x": null, "n": "NA", "Text": 1.5}\n',
    "nested.ndjson": '{"tags": [1, 2.5], "more": {"b": null, "a": "e\\u0301"}}\n{"tags": [], "more": {}}\n',
    "moments.jsonl": '{"at": "2020-01-02T00:00:00Z", "x": 0.1234567890123456}\n{"at": "2020-01-02 03:04:05.60"}\n',
    "typed.parquet": {
        "single": pd.array([0.1, None, 2.5, 3], "float32[pyarrow]"),
        "n": pd.array([1, None, None, 4], "int64[pyarrow]"),
        "level": pd.Categorical(["b", " ", "a", "b"]),
        "Answer": [1.5, None, None, 2.0],
    },
    "essays": {
        "b.md": "\ufeffCafe\u0301\u00a0one.  \r\nTwo.\r\n",
        "a/z.TXT": " Three.\rFour.",
        "c.html": "<p>Five.</p>",
        "blank.txt": " \n",
        ".hidden.txt": "Six.",
        "Thumbs.db": "Seven.",
    },
}


def save_awkward(path):
    content = AWKWARD[path.name]
    if path.suffix == ".parquet":
        pd.DataFrame(content).to_parquet(path, index=False)
    elif path.suffix:
        path.write_bytes(content.encode())
    else:
        _save_folder(path, content)
    return path


def save_frame(frame, path, style):
    """`style` is a key of SUFFIXES."""
    rows = frame.astype(object).where(frame.notna(), None).to_dict("records")
    if style == "parquet":
        frame.to_parquet(path, index=False)
    elif style == "jsonl":
        path.write_text("\n\n".join(map(json.dumps, rows)))
    elif style == "folder":
        _save_folder(path, {f"{number:02}.txt": row["text"].replace("\n", "\r\n") for number, row in enumerate(rows)})
    else:
        _save_delimited(rows, path, {"csv": ",", "semicolons": ";", "tsv": "\t"}[style])
    return path


def _save_delimited(rows, path, separator):
    """With semicolons it is as a European spreadsheet saves it: a byte-order mark, decimal commas and CRLF."""
    european, missing = separator == ";", cycle(["", "NA", "#N/A", "null"])

    def field(value):
        if isinstance(value, float) and european:
            return repr(value).replace(".", ",")
        return next(missing) if value is None else value

    with path.open("w", encoding="utf-8-sig" if european else "utf-8", newline="") as file:
        writer = csv.writer(file, delimiter=separator, lineterminator="\r\n" if european else "\n")
        writer.writerows([list(rows[0]), [""] * len(rows[0]), *(map(field, row.values()) for row in rows)])


def _save_folder(folder, texts):
    for name, text in texts.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(text.encode())
