"""Hash the passwords of imported accounts."""

import asyncio
import base64
import hashlib
from dataclasses import dataclass

ITERATIONS = 100_000


@dataclass
class Account:
    name: str
    password: str
    digest: str = ""


async def migrate(account: Account) -> Account:
    salt = hashlib.md5(account.name.encode()).digest()
    key = hashlib.pbkdf2_hmac("sha256", account.password.encode(), salt, ITERATIONS)
    account.digest = base64.b64encode(key).decode()
    await asyncio.sleep(0.001)  # Save it.
    return account


async def main() -> None:
    accounts = [Account(f"user{n}", f"secret-{n * 7919}") for n in range(40)]
    for account in await asyncio.gather(*(migrate(a) for a in accounts)):
        print(account.name, account.digest)


if __name__ == "__main__":
    asyncio.run(main())
