"""FastAPI, SQLAlchemy, asyncpg and Jinja."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from datetime import date
from typing import Annotated, Any

from fastapi import Depends, FastAPI, Request, Response
from fastapi.templating import Jinja2Templates
from pydantic import BaseModel, ConfigDict
from sqlalchemy import ForeignKey, make_url, select
from sqlalchemy.ext.asyncio import AsyncSession, async_sessionmaker, create_async_engine
from sqlalchemy.orm import DeclarativeBase, Mapped, joinedload, mapped_column, relationship

from . import shop


class Base(DeclarativeBase):
    pass


class Author(Base):
    __tablename__ = "bench_authors"

    id: Mapped[int] = mapped_column(primary_key=True)
    name: Mapped[str]


class Book(Base):
    __tablename__ = "bench_books"

    id: Mapped[int] = mapped_column(primary_key=True)
    title: Mapped[str]
    price: Mapped[float]
    published: Mapped[date]
    author_id: Mapped[int] = mapped_column(ForeignKey("bench_authors.id"))
    author: Mapped[Author] = relationship()


class AuthorOut(BaseModel):
    model_config = ConfigDict(from_attributes=True)

    id: int
    name: str


class BookOut(BaseModel):
    model_config = ConfigDict(from_attributes=True)

    id: int
    title: str
    price: float
    published: date
    author: AuthorOut


@asynccontextmanager
async def lifespan(app: FastAPI) -> AsyncIterator[dict[str, Any]]:
    url = make_url(shop.DSN or "postgresql://").set(drivername="postgresql+asyncpg")
    engine = create_async_engine(url, pool_size=shop.POOL_SIZE, max_overflow=0)
    yield {"sessions": async_sessionmaker(engine, expire_on_commit=False)}
    await engine.dispose()


async def get_session(request: Request) -> AsyncIterator[AsyncSession]:
    async with request.state.sessions() as session:
        yield session


app = FastAPI(lifespan=lifespan)
templates = Jinja2Templates(directory=shop.TEMPLATES)


@app.get("/orm", response_model=list[BookOut])
async def list_books(session: Annotated[AsyncSession, Depends(get_session)]) -> Any:
    query = select(Book).options(joinedload(Book.author)).order_by(Book.id).limit(shop.ROWS)
    return (await session.scalars(query)).all()


@app.get("/json", response_model=None)
async def as_json() -> list[dict[str, Any]]:
    return shop.books()


@app.get("/page")
async def page(request: Request) -> Response:
    context = {"title": "Books", "books": shop.books()}
    return templates.TemplateResponse(request, "books.html", context)


@app.get("/empty")
async def empty() -> dict[str, bool]:
    return {"ok": True}


@app.get("/slow")
async def slow() -> str:
    return shop.slow_report()
