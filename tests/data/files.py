import io
import re
import zipfile

from openpyxl import Workbook


def saved(path, content):
    """Writes exactly these bytes, or this text as UTF-8."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def workbook(*sheets):
    book = Workbook(write_only=True)
    for rows in sheets:
        sheet = book.create_sheet()
        for row in rows:
            sheet.append(list(row))
    book.save(saved := io.BytesIO())
    with zipfile.ZipFile(saved) as dated, zipfile.ZipFile(content := io.BytesIO(), "w") as undated:
        for name in dated.namelist():  # With no dates, a seeded test damages the same bytes each time.
            part = re.sub(rb"<dcterms:.*</dcterms:modified>", b"", dated.read(name))
            undated.writestr(zipfile.ZipInfo(name), part, zipfile.ZIP_DEFLATED)
    return content.getvalue()
