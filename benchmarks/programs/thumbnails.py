"""Make sharpened JPEG thumbnails, with Pillow."""

import asyncio
import io
import zlib

from PIL import Image, ImageFilter, ImageOps


async def load(number: int) -> Image.Image:
    await asyncio.sleep(0.005)
    grey = Image.radial_gradient("L").rotate(number * 7).resize((1600, 1200))
    return ImageOps.colorize(grey, black=(number * 10, 0, 80), white="orange")


async def thumbnail(number: int) -> bytes:
    image = await load(number)
    image.thumbnail((480, 480), Image.Resampling.LANCZOS)
    buffer = io.BytesIO()
    image.filter(ImageFilter.UnsharpMask()).save(buffer, "JPEG", quality=85)
    return buffer.getvalue()


async def main() -> None:
    results = await asyncio.gather(*(thumbnail(n) for n in range(20)), return_exceptions=True)
    for number, result in enumerate(results):
        if isinstance(result, BaseException):
            raise result
        print(f"{number}.jpg {len(result)} bytes, crc {zlib.crc32(result):08x}")


if __name__ == "__main__":
    asyncio.run(main())
