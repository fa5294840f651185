"""Tables of sales as people keep them."""

from datetime import datetime
from pathlib import Path

import openpyxl
import pytest

from made_dataset import InputError


@pytest.fixture
def rates(history):
    rows = [*history.monthly([2, 3, 4]), *history.monthly([1, 1, 1], product="Meter")]

    def read(content, product="Pump", **options):
        if content:
            Path("sales").write_text(content, encoding="utf-8")
        return history.trends(rows, sales="sales", **options).rate(product=product)

    return read


@pytest.mark.parametrize(
    "content",
    [
        "Product,Month,Units\nPump,2023-01,1000\nPump,2023-02,1500\nPump,2023-03,\n",
        'Sales by product\n\nDEVICE;Period;Unit price;Qty\n pump ;Jan 2023;9,5;1.000\nPUMP;02/2023;9,5;"1.500"\n',
        "Product,Date,Sold\nPump,13/01/2023,400\nPump,14/01/2023,700\nPump,31/01/2023,-100\nPump,01/02/2023,1500\n",
        'Year,Month,Product,Quantity\n2023,1,Pump,"1,000"\n2023,February,Pump,1 500\nTotal,,,2500\n',
        "Product,Month,Units\nPump,1/1/2023,1000\nPump,2/1/2023,1500\n",
        "Product,01/01/2023,01/02/2023\nPump,1000,1500\n",
        "Product,Jan-23,Feb-23,Total\nPump,1000,1500,2500\nGrand total,1000,1500,2500\n",
        "Month\tPump\tMeter\tTotal\n202301\t1000\t5\t1005\n2023/2\t1500.0\t-\t1500\n",
    ],
)
def test_every_layout_gives_the_same_rates(rates, content):
    assert rates(content) == {"2023-01": 2, "2023-02": 2}


def test_a_workbook_with_dates_as_headings(rates):
    book = openpyxl.Workbook()
    for row in (["Product", datetime(2023, 1, 1), datetime(2023, 2, 1)], ["Pump", 1000, 1500]):
        book.active.append(row)
    book.save("sales")
    assert rates(None) == {"2023-01": 2, "2023-02": 2}


def test_the_total_has_a_rate_only_where_every_product_has_units(rates):
    assert rates("Month,Pump,Meter,Other\n2023-01,1000,400,100\n2023-02,1500,,100\n", "All products") == {"2023-01": 2}
    assert rates("Month,Units\n2023-02,500\n", "All products") == {"2023-02": 8}


def test_a_quarter_needs_all_its_months(rates):
    assert rates("Product,Quarter,Units\nPump,Q1 23,900\n", period="quarter") == {"2023 Q1": 10}
    months = "Product,Month,Units\nPump,2023-01,300\nPump,2023-02,300\n"
    assert rates(f"{months}Pump,2023-03,300\n", period="quarter") == {"2023 Q1": 10}
    with pytest.raises(InputError, match="no units for the reports"):
        rates(months, period="quarter")


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ("Pump,2023 Q1,5", "--period quarter"),
        ("Pump,2023-01-01,5\nPump,2023-04-01,5\nPump,2023-07-01,5", "--period quarter"),
        ("Pump,2023,5", "row 2: '2023' is no month"),
        ("Pump,01/02/2023,5", "row 2: .* day or the month first"),
        ("Pump,2023-01,many", "row 2: 'many' is no number"),
        ("Pump,2023-01,1,500", "row 2: there are more cells"),
        ("Pump,2023-01,2.5\nPump,2023-02,1.500", "row 3: .* thousand times"),
        ("Pump,2023-01,5\n,2023-02,5", "row 3 names no product"),
        ("Pmup,2023-01,5", "It names Pmup, and the reports name Pump, Meter"),
        ("", "holds no units"),
    ],
)
def test_what_is_unclear_is_refused_with_its_place(rates, rows, cause):
    with pytest.raises(InputError, match=cause):
        rates(f"Product,Month,Units\n{rows}\n")


def test_another_table_is_told_the_layout(rates):
    with pytest.raises(InputError, match=r"Product, Month and Units.*Product, Price"):
        rates("Product,Price\nPump,5\n")
