from datetime import date

from pydantic import BaseModel, Field


class LineItem(BaseModel):
    item: str = Field(description="What was sold")
    quantity: int = Field(ge=1, description="How many were sold")
    unit_price: float = Field(ge=0, description="The price of one")


class Invoice(BaseModel):
    """An invoice and its lines."""

    number: str = Field(description="The invoice number, with any leading zeros")
    seller: str = Field(description="The company that sent the invoice")
    issued: date | None = Field(
        None, description="The date of issue, as YYYY-MM-DD", json_schema_extra={"x-judgement": True}
    )
    lines: list[LineItem] = Field(description="One entry for each thing sold")
    total: float = Field(ge=0, description="The total to pay")


TITLE = "Invoice with line items"
SCHEMA = Invoice
SAMPLES = (
    "Harrow & Finch Stationers\nInvoice 00417, 3 March 2026\n"
    "4 x Notebook at 6.50\n2 x Fountain pen at 18.00\nTotal due: 62.00",
    "松间茶业 发票号 00982 开票日期 2026年5月12日\n龙井茶 3 盒，单价 120 元\n白瓷茶杯 6 只，单价 25 元\n合计 510 元",
)
