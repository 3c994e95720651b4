"""CPU and latency of `proxy`, beside nginx and mitmproxy."""

import json
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from statistics import median, quantiles

from figures import Figure
from load import Exchange, flood, round_trips, upstream
from programs import mcplint_proxy, mitmproxy, nginx_proxy
from traffic import catalog, listing, tool_calls

ROUNDS = 7
# 100 MB a second. Unpaced, loopback brings lists about as fast as they can be written to a file.
LISTS_A_SECOND = 1000
TOOLS = catalog(100_000)
LIST = Exchange("list", listing(TOOLS))
CALLS = [Exchange(f"c{at}", call, as_event=at % 4 == 0) for at, call in enumerate(tool_calls(TOOLS, 200))]
PROXIES = {"mcplint": mcplint_proxy, "nginx": nginx_proxy, "mitmproxy": mitmproxy}


@dataclass(frozen=True)
class Load:
    """Of one round."""

    lone_requests: int
    seconds: float
    most_a_second: int | None = None


@dataclass
class Costs:
    """Microseconds a request, in each round."""

    cpu: list[float] = field(default_factory=list)
    added_latency: list[float] = field(default_factory=list)
    # Of every request that was sent alone, in all rounds.
    round_trips: list[float] = field(default_factory=list)
    requests: int = 0
    peak_memory: int = 0


def compare(exchanges: list[Exchange], load: Load, names: list[str]) -> dict[str, Costs]:
    """The proxies take turns, so that whatever else the machine does weighs on all of them."""
    costs = {name: Costs() for name in names}
    with upstream(list({each.key: each for each in [LIST, *exchanges]}.values())) as origin, ExitStack() as stack:
        proxies = {name: stack.enter_context(PROXIES[name](origin.port)) for name in names}
        for proxy in proxies.values():
            round_trips(proxy.port, [LIST], 1)  # Calls are checked against the schemas in it.
        for _ in range(ROUNDS):
            for name, proxy in proxies.items():
                direct = median(round_trips(origin.port, exchanges, load.lone_requests))
                relayed = round_trips(proxy.port, exchanges, load.lone_requests)
                before = proxy.cpu_seconds()
                requests = flood(proxy.port, exchanges, load.seconds, load.most_a_second)
                costs[name].cpu.append((proxy.cpu_seconds() - before) / requests * 1e6)
                costs[name].added_latency.append((median(relayed) - direct) * 1e6)
                costs[name].round_trips += [seconds * 1e6 for seconds in relayed]
                costs[name].requests += requests + load.lone_requests
        costs["mcplint"].peak_memory = proxies["mcplint"].memory("VmHWM")
        proxies["mcplint"].confirm_judged(costs["mcplint"].requests)
    return costs


def ratio(name: str, above: list[float], below: list[float], **target: float) -> Figure:
    basis = f"{median(above):,.0f} µs and {median(below):,.0f} µs"
    return Figure(name, median(above) / median(below), "×", basis, **target)


def calls() -> Iterator[Figure]:
    ours, nginx, mitm = compare(CALLS, Load(1000, 1.5), list(PROXIES)).values()
    yield ratio("1 KB call: CPU, mcplint / nginx", ours.cpu, nginx.cpu, at_most=2.5)
    yield ratio("1 KB call: CPU, mitmproxy / mcplint", mitm.cpu, ours.cpu, at_least=30)
    yield ratio("1 KB call: added latency, mcplint / nginx", ours.added_latency, nginx.added_latency, at_most=1.5)
    slow = [quantiles(costs.round_trips, n=100)[-1:] for costs in (ours, nginx)]
    yield ratio("1 KB call: round trip at the 99th percentile, mcplint / nginx", *slow)
    yield Figure("1 KB call: peak memory", ours.peak_memory / 1e6, " MB", at_most=40)
    unusual = [replace(call, is_unusual=True) for call in CALLS]
    ours, nginx = compare(unusual, Load(100, 1.5), ["mcplint", "nginx"]).values()
    yield ratio("1 KB call outside the fast path: CPU, mcplint / nginx", ours.cpu, nginx.cpu)


def lists() -> Iterator[Figure]:
    ours, nginx, mitm = compare([LIST], Load(5, 1, LISTS_A_SECOND), list(PROXIES)).values()
    yield ratio("100 KB list: CPU, mcplint / nginx", ours.cpu, nginx.cpu, at_most=10)
    yield ratio("100 KB list: CPU, mitmproxy / mcplint", mitm.cpu, ours.cpu, at_least=4)
    yield Figure("100 KB list: peak memory", ours.peak_memory / 1e6, " MB", at_most=40)
    for what, changing, seconds in [("one tool changes", 1, 1.0), ("every tool changes", len(TOOLS), 0.25)]:
        changes = [Exchange("new", listing(TOOLS, changing))]
        changed, nginx = compare(changes, Load(5, seconds, LISTS_A_SECOND), ["mcplint", "nginx"]).values()
        yield ratio(f"100 KB list, {what} each time: CPU, mcplint / nginx", changed.cpu, nginx.cpu)
    longer = [Exchange("long", listing(catalog(1_000_000)))]
    (large,) = compare(longer, Load(2, 1, LISTS_A_SECOND // 10), ["mcplint"]).values()
    yield ratio("Growth: CPU for a 1 MB list / a 100 KB list", large.cpu, ours.cpu)
    yield from unpaced_lists(5)


def unpaced_lists(seconds: float) -> Iterator[Figure]:
    with upstream([LIST]) as origin, mcplint_proxy(origin.port) as proxy:
        requests = flood(proxy.port, [LIST], seconds)
        proxy.cpu_seconds()
        peak_memory = proxy.memory("VmHWM")
        unchecked = json.loads(proxy.report())["summary"]["unchecked"]
    basis = f"{requests / seconds:,.0f} lists a second for {seconds:g} s"
    yield Figure("100 KB list, unpaced: messages unchecked", 50 * unchecked / requests, "%", basis, at_most=0)
    yield Figure("100 KB list, unpaced: peak memory", peak_memory / 1e6, " MB", at_most=40)
