import io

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
    book.save(content := io.BytesIO())
    return content.getvalue()
