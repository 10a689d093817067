"""What the services have in common: their data, their page and their slow request."""

import os
import time
from pathlib import Path
from typing import Any

DATABASE_VARIABLE = "TEST_POSTGRES_DSN"
DSN = os.environ.get(DATABASE_VARIABLE)
TEMPLATES = Path(__file__).with_name("templates")
ROWS = 50
# Every peer has as many database connections in all, and together they stay under the usual 100.
POOL_SIZE = max(1, 12 // int(os.environ.get("BENCH_LOOPS", "1")))

SCHEMA = """
    drop table if exists bench_books, bench_authors;
    create table bench_authors (id int primary key, name text not null);
    create table bench_books (
        id int primary key,
        title text not null,
        price float8 not null,
        published date not null,
        author_id int not null references bench_authors
    );
    insert into bench_authors select n, 'Author ' || n from generate_series(0, 19) n;
    insert into bench_books
        select n, 'Book ' || n, 5 + n / 4.0, date '2020-01-01' + n, n % 20
        from generate_series(1, 500) n;
    analyze bench_authors, bench_books;
"""


def books() -> list[dict[str, Any]]:
    return [
        {
            "id": n,
            "title": f"Book <{n}>",
            "price": 5 + n / 4,
            "author": {"id": n % 20, "name": f"Author {n % 20}"},
        }
        for n in range(ROWS)
    ]


def slow_report() -> str:
    """Computes for 50 ms of this thread's time."""
    end = time.thread_time() + 0.05
    while time.thread_time() < end:
        sum(n * n for n in range(1000))
    return "done"
