"""Makes every way of asking asyncio for a loop give the loop under test."""

import asyncio
import asyncio.unix_events


class Swap:
    """Counts the loops that the factory made, so that only tests that used one are scored."""

    def __init__(self, factory):
        self.loops_made = 0
        sample = factory()  # Also finishes the factory's imports while asyncio is untouched.
        sample.close()
        stock = asyncio.SelectorEventLoop
        swap = self

        class LikeStock(type):
            def __instancecheck__(cls, instance):
                return isinstance(instance, stock)

            def __call__(cls, selector=None):
                if selector is not None:
                    selector.close()
                swap.loops_made += 1
                # Stock's own factory would come straight back here.
                return stock() if type(sample) is stock else factory()

        class SwappedLoop(stock, metaclass=LikeStock):
            pass

        for module in asyncio, asyncio.unix_events:
            for name in "SelectorEventLoop", "EventLoop":
                if hasattr(module, name):
                    setattr(module, name, SwappedLoop)
        asyncio.unix_events._UnixDefaultEventLoopPolicy._loop_factory = SwappedLoop

        async def running_type():
            return type(asyncio.get_running_loop())

        found = asyncio.run(running_type())
        if found is not type(sample) or self.loops_made != 1:
            raise RuntimeError(f"the swap failed: asyncio.run() used {found}, not {type(sample)}")
