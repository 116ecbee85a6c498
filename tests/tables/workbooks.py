"""Builds small workbooks and archives for the readers' tests."""

import zipfile

import openpyxl

ODS_TEMPLATE = (
    '<office:document-content xmlns:office="urn:oasis:names:tc:opendocument:xmlns:office:1.0" '
    'xmlns:table="urn:oasis:names:tc:opendocument:xmlns:table:1.0"><table:table table:name="data">{}</table:table>'
    "</office:document-content>"
)


def write_zip(path, members, compression=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(path, "w", compression) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return path


def is_percentage(value):
    return isinstance(value, str) and value.endswith("%")


def format_ods_cell(value, repeat_count):
    if is_percentage(value):
        attributes = f'office:value-type="percentage" office:value="{float(value[:-1]) / 100}"'
    elif isinstance(value, str):
        attributes = f'office:value-type="string" office:string-value="{value}"'
    else:
        attributes = "" if value is None else f'office:value-type="float" office:value="{value}"'
    return f'<table:table-cell {attributes} table:number-columns-repeated="{repeat_count}"/>'


def format_ods_row(values, row_repeat_count=1, column_repeat_count=1):
    cells = "".join(format_ods_cell(value, column_repeat_count) for value in values)
    return f'<table:table-row table:number-rows-repeated="{row_repeat_count}">{cells}</table:table-row>'


def write_ods(path, xml_rows):
    return write_zip(path, {"content.xml": ODS_TEMPLATE.format("".join(xml_rows))})


def write_workbook(path, rows):
    """Write an xlsx or ods file. A string such as "55%" becomes a percent-formatted number."""
    if path.suffix == ".ods":
        return write_ods(path, map(format_ods_row, rows))
    workbook = openpyxl.Workbook()
    for row_number, row in enumerate(rows, 1):
        for column_number, value in enumerate(row, 1):
            cell = workbook.active.cell(row_number, column_number, value)
            if is_percentage(value):
                cell.value, cell.number_format = float(value[:-1]) / 100, "0.0%"
    workbook.save(path)
    return path


def write_xlsx_with_rows(path, xml_rows, compression=zipfile.ZIP_DEFLATED):
    """Write an xlsx file whose header, `id, outcome`, is followed by raw XML."""
    with zipfile.ZipFile(write_workbook(path, [["id", "outcome"]])) as archive:
        members = {name: archive.read(name).decode() for name in archive.namelist()}
    name = "xl/worksheets/sheet1.xml"
    members[name] = members[name].replace("</sheetData>", f"{xml_rows}</sheetData>")
    return write_zip(path, members, compression)
