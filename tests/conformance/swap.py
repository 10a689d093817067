"""Makes every way of asking asyncio for a loop give the loop under test."""

import asyncio
import asyncio.unix_events
import functools
import pkgutil


class Swap:
    """Counts the loops that the factory made, so that only tests that used one are scored."""

    def __init__(self):
        self.loops_made = 0
        self.factory = stock = self.stock = asyncio.SelectorEventLoop
        swap = self

        class LikeStock(type):
            def __instancecheck__(cls, instance):
                return isinstance(instance, stock)

            def __call__(cls, selector=None):
                if selector is not None:
                    selector.close()
                swap.loops_made += 1
                loop = swap.factory()
                if not hasattr(loop, "_default_executor"):
                    loop._default_executor = None  # CPython's clean-up reads it after each test.
                return loop

        class SwappedLoop(stock, metaclass=LikeStock):
            pass

        self.swapped = SwappedLoop
        _name_as_asyncios(SwappedLoop)

    def use(self, name, options):
        """`name` is MODULE:FACTORY."""
        _name_as_asyncios(self.stock)  # The loop's own package must see asyncio untouched.
        factory = functools.partial(pkgutil.resolve_name(name), **options)
        sample = factory()
        sample.close()
        _name_as_asyncios(self.swapped)
        # Stock's own factory would come straight back here.
        self.factory = self.stock if type(sample) is self.stock else factory

        async def running_type():
            return type(asyncio.get_running_loop())

        self.loops_made = 0
        found = asyncio.run(running_type())
        if found is not type(sample) or self.loops_made != 1:
            raise RuntimeError(f"the swap failed: asyncio.run() used {found}, not {type(sample)}")


def _name_as_asyncios(loop_class):
    for module in asyncio, asyncio.unix_events:
        for name in "SelectorEventLoop", "EventLoop":
            if hasattr(module, name):
                setattr(module, name, loop_class)
    asyncio.unix_events._UnixDefaultEventLoopPolicy._loop_factory = loop_class
