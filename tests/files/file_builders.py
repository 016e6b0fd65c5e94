"""Builders of the files that tests and benchmarks read."""

import io
import re
import zipfile

import xlsxwriter
from PIL import Image, ImageDraw


def build_workbook(**sheets):
    """Build an XLSX file. A cell given as a tuple is a value and its number format."""
    with xlsxwriter.Workbook(output := io.BytesIO()) as workbook:
        for name, rows in sheets.items():
            worksheet = workbook.add_worksheet(name)
            for row_index, cells in rows.items() if isinstance(rows, dict) else enumerate(rows):
                for column_index, cell in enumerate(cells):
                    value, number_format = cell if isinstance(cell, tuple) else (cell, "General")
                    worksheet.write(row_index, column_index, value, workbook.add_format({"num_format": number_format}))
    return output.getvalue()


def build_zip(members):
    with zipfile.ZipFile(output := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, text in members.items():
            archive.writestr(name, text)
    return output.getvalue()


def build_scan(*rows, size=(900, 300)):
    """Draw `rows` of cells, 280 pixels apart, as an image."""
    image = Image.new("RGB", size, "white")
    for row_index, row in enumerate(rows):
        for column_index, cell in enumerate(row):
            ImageDraw.Draw(image).text((40 + 280 * column_index, 40 + 50 * row_index), cell, "black", font_size=28)
    return image


def encode_image(image, image_format, **options):
    image.save(output := io.BytesIO(), image_format, **options)
    return output.getvalue()


def build_pdf(*pages, trailer="", page_entries="", catalog_entries=""):
    objects = [f"<</Type/Catalog/Pages 2 0 R{catalog_entries}>>"]
    page_references = " ".join(f"{3 + 2 * index} 0 R" for index in range(len(pages)))
    objects.append(f"<</Type/Pages/Count {len(pages)}/Kids[{page_references}]>>")
    font_resources = "/Resources<</Font<</F<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>>>>>"
    for index, content in enumerate(pages):
        objects.append(
            f"<</Type/Page/Parent 2 0 R/MediaBox[0 0 200 200]{font_resources}{page_entries}"
            f"/Contents {4 + 2 * index} 0 R>>"
        )
        objects.append(f"<</Length {len(content)}>>stream\n{content}\nendstream")
    body = "".join(f"{object_number} 0 obj\n{text}\nendobj\n" for object_number, text in enumerate(objects, 1))
    content = f"%PDF-1.4\n{body}"
    offsets = "".join(f"{match.start():010} 00000 n \n" for match in re.finditer(r"(?m)^\d+ 0 obj$", content))
    cross_references = f"xref\n0 {len(objects) + 1}\n0000000000 65535 f \n{offsets}"
    trailer = f"trailer\n<</Size {len(objects) + 1}/Root 1 0 R{trailer}>>\nstartxref\n{len(content)}\n%%EOF"
    return (content + cross_references + trailer).encode()
