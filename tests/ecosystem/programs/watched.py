"""watched.py AGENT MODE WHEN: serve a few requests under an agent, and print what it saw as JSON.

WHEN says whether the agent starts before wsloop is imported, or once the loop is running.
Every agent keeps its events in memory.
"""

import contextlib
import json
import sys


class Sentry:
    def __init__(self):
        import sentry_sdk
        from sentry_sdk.transport import Transport

        class Keep(Transport):
            def capture_envelope(self, envelope):
                events.extend(filter(None, [envelope.get_event()]))

        self.sdk, self.events = sentry_sdk, (events := [])
        sentry_sdk.init(dsn="http://key@127.0.0.1/1", transport=Keep, release="1", spotlight=False)

    def in_loop(self):
        from sentry_sdk.integrations.asyncio import enable_asyncio_integration

        enable_asyncio_integration()

    @contextlib.contextmanager
    def request(self, user):
        with self.sdk.isolation_scope() as scope:
            scope.set_user({"id": user})
            yield

    def note(self, name):
        self.sdk.set_tag(name, "private")
        self.sdk.capture_message(name)

    def seen(self):
        self.sdk.flush()
        return [
            [each.get("message"), each.get("user", {}).get("id"), sorted(each.get("tags", ()))]
            for each in self.events
        ]


class OpenTelemetry:
    def __init__(self):
        from opentelemetry.instrumentation.asyncio import AsyncioInstrumentor
        from opentelemetry.instrumentation.threading import ThreadingInstrumentor
        from opentelemetry.sdk.trace import TracerProvider

        provider = TracerProvider()
        provider.add_span_processor(self.processor())
        self.request = provider.get_tracer("app").start_as_current_span
        ThreadingInstrumentor().instrument()
        AsyncioInstrumentor().instrument(tracer_provider=provider)

    def processor(self):
        from opentelemetry.sdk.trace.export import SimpleSpanProcessor
        from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

        self.exporter = InMemorySpanExporter()
        return SimpleSpanProcessor(self.exporter)

    def in_loop(self):
        pass

    def note(self, name):
        with self.request(name):
            pass

    def seen(self):
        spans = self.exporter.get_finished_spans()
        names = {span.context.span_id: span.name for span in spans}
        return [[span.name, span.parent and names.get(span.parent.span_id)] for span in spans]


class Logfire(OpenTelemetry):
    def __init__(self):
        import logfire

        logfire.configure(
            send_to_logfire=False,
            console=False,
            inspect_arguments=False,
            additional_span_processors=[self.processor()],
        )
        logfire.log_slow_async_callbacks(slow_duration=0)  # It wraps Handle._run.
        self.request = lambda name: logfire.span(name)

    def seen(self):
        """Of the callbacks, only the steps of the program's own tasks are the same on any loop."""
        steps = {
            span.attributes["name"]
            for span in self.exporter.get_finished_spans()
            if span.attributes.get("name", "").startswith("task named")
        }
        others = [each for each in super().seen() if not each[0].startswith("Async ")]
        return others + [[step, "slow"] for step in steps]


class Datadog:
    def __init__(self):
        import ddtrace.auto  # noqa: F401
        from ddtrace.trace import TraceFilter, tracer

        class Keep(TraceFilter):
            def process_trace(self, trace):
                spans.extend(trace)

        self.request, self.spans = tracer.trace, (spans := [])
        tracer.configure(trace_processors=[Keep()])

    in_loop, note = OpenTelemetry.in_loop, OpenTelemetry.note

    def seen(self):
        names = {span.span_id: span.name for span in self.spans}
        return [[span.name, names.get(span.parent_id)] for span in self.spans]


async def request(agent, user):
    loop = asyncio.get_running_loop()

    async def child(name, after=None):
        if after is not None:
            await after.wait()
        agent.note(f"{name} of {user}")

    async def answer(reader, writer):
        agent.note(f"handler of {user}")
        writer.close()

    def callback(name):
        agent.note(f"{name} of {user}")
        called.put_nowait(None)

    ended, called = asyncio.Event(), asyncio.Queue()
    with agent.request(user):
        await loop.run_in_executor(None, agent.note, f"executor of {user}")
        await asyncio.to_thread(agent.note, f"thread of {user}")
        await asyncio.create_task(child("task"), name=f"named {user}")
        await asyncio.gather(child("first"), child("second"))
        async with asyncio.TaskGroup() as group:
            group.create_task(child("member"))
        loop.call_soon(callback, "soon")
        loop.call_later(0.001, callback, "later")
        await called.get(), await called.get()
        async with await asyncio.start_server(answer, "127.0.0.1", 0) as server:
            reader, writer = await asyncio.open_connection(*server.sockets[0].getsockname())
            await reader.read()
            writer.close()
        outliving = asyncio.create_task(child("background", ended))
    ended.set()
    await outliving


async def main(agent):
    await asyncio.to_thread(int)  # So the pool has a thread that is older than any request.
    agent = agent or AGENT()
    agent.in_loop()
    for user in "ann", "bob":
        await request(agent, user)
    await asyncio.gather(request(agent, "cat"), request(agent, "dan"))
    return agent


name, mode, when = sys.argv[1:]
AGENT = globals()[name]
early = AGENT() if when == "early" else None

import asyncio  # noqa: E402

OPTIONS = {"default": {}, "whole-app": {"parallel": True}, "service": {"service": True}}


def new_loop():
    if mode == "asyncio":
        return asyncio.new_event_loop()
    import wsloop

    return wsloop.new_event_loop(workers=2, **OPTIONS[mode])


with asyncio.Runner(loop_factory=new_loop) as runner:
    finished = runner.run(main(early))
print(json.dumps(sorted(finished.seen(), key=str)))
