"""Compiles the file or the text that it is given, runs none of it, and prints the first fault."""

import json
import sys
import warnings
from pathlib import Path

if __name__ == "__main__":
    asked = json.load(sys.stdin)
    warnings.simplefilter("ignore")
    try:
        compile(Path(asked["path"]).read_bytes() if asked["path"] else asked["text"], "", "exec", dont_inherit=True)
    except SyntaxError as error:
        print("\n" + json.dumps({"line": error.lineno, "cause": error.msg}))
