"""Find each sensor's strongest frequency, with NumPy."""

import asyncio

import numpy as np
from numpy.typing import NDArray

RATE = 48_000


async def read_sensor(sensor: int) -> NDArray[np.float64]:
    await asyncio.sleep(0.005)
    seconds = np.arange(10 * RATE) / RATE
    noise = np.random.default_rng(sensor).normal(0, 2, seconds.size)
    return np.sin(2 * np.pi * (200 + 35 * sensor) * seconds) + noise


async def analyse(sensor: int) -> dict[str, float]:
    signal = await read_sensor(sensor)
    spectrum = np.abs(np.fft.rfft((signal - signal.mean()) * np.hanning(signal.size)))
    peak = np.fft.rfftfreq(signal.size, 1 / RATE)[spectrum.argmax()]
    return {"peak": round(float(peak), 1), "p99": round(float(np.percentile(signal, 99)), 3)}


async def main() -> None:
    for sensor, result in enumerate(await asyncio.gather(*(analyse(n) for n in range(20)))):
        print(sensor, result)


if __name__ == "__main__":
    asyncio.run(main())
