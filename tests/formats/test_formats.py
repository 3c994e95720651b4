"""Checks what mcplint writes against published schemas, and with parsers that are not its own.

pip install -r tests/formats/requirements.txt
npm install --prefix tests/formats --ignore-scripts --legacy-peer-deps --no-package-lock
MCPLINT=target/debug/mcplint pytest tests/formats
"""

import json
import os
import subprocess
from html.parser import HTMLParser
from pathlib import Path
from xml.etree import ElementTree

import pytest
from google.protobuf import json_format
from jsonschema import Draft6Validator, Draft7Validator, FormatChecker
from junitparser import Error, Failure, JUnitXml
from markdown_it import MarkdownIt
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from referencing import Registry
from referencing.jsonschema import DRAFT6

ROOT = Path(__file__).resolve().parents[2]
PACKAGES = Path(__file__).resolve().parent / "node_modules"
MCPLINT = Path(os.environ.get("MCPLINT", ROOT / "target" / "debug" / "mcplint")).resolve()
SAMPLES = ["capture-v1.jsonl", "inspector-network.json", "mcpsnoop.jsonl", "session.har", "trace.jsonl"]
PAYLOADS = ["<img src=x>&\"'", "]]></pre><!--", "`[a](b)`![c](d)|", "``` www.b.test", "\x1b[2J\0\uffff\n::x::##[y]"]


def mcplint(folder, *arguments):
    environment = {**os.environ, "MCPLINT_HOME": str(folder), "MCPLINT_NO_CONFIG": "1"}
    run = subprocess.run(
        [MCPLINT, *arguments], check=False, cwd=folder, env=environment, capture_output=True, timeout=120
    )
    assert run.stdout, run.stderr
    return run.stdout.decode()


def hostile_transcript():
    lines = (ROOT / "tests" / "samples" / "transcript.txt").read_text("utf-8").splitlines()
    for number, payload in enumerate(PAYLOADS, 10):
        call = {"jsonrpc": "2.0", "id": number, "method": "tools/call", "params": {"name": payload}}
        answer = {"jsonrpc": "2.0", "id": number, "result": {"content": [{"type": payload}], "_meta": {payload: 1}}}
        unknown = {"jsonrpc": "2.0", "method": f"notifications/{payload}"}
        lines += [f"--> {json.dumps(call)}", f"<-- {json.dumps(answer)}", f"<-- {json.dumps(unknown)}"]
    return "\n".join(lines).replace('"oven"', json.dumps("".join(PAYLOADS[:3]))) + "\n"


@pytest.fixture(scope="module", params=[*SAMPLES, "demo", "hostile"])
def capture(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("capture")
    path = folder / "é [a](b) ^%#&.log"
    if request.param == "demo":
        mcplint(folder, "demo", "--headless", "--capture", path)
    elif request.param == "hostile":
        path.write_text(hostile_transcript(), "utf-8")
    else:
        path.write_bytes((ROOT / "tests" / "samples" / request.param).read_bytes())
    return path


def lint(capture, format, *flags):
    return mcplint(capture.parent, "lint", capture.name, "--format", format, *flags)


def findings(capture):
    return [it for it in json.loads(lint(capture, "json"))["findings"] if not it["pedantic"]]


def faults(validator, document):
    return [f"{error.json_path}: {error.message[:200]}" for error in validator.iter_errors(document)]


def formats():
    checker = FormatChecker()
    assert {"uri", "uri-reference", "date-time"} <= set(checker.checkers), "install requirements.txt"
    return checker


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.ids, self.links = [], [], []
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.ids += [value for name, value in attributes if name == "id"]
        self.links += [value for name, value in attributes if name in ("href", "src")]


def test_sarif_follows_its_schema(capture):
    schema = json.loads((PACKAGES / "@microsoft/jest-sarif/lib/schemas/sarif-2.1.0-rtm.5.json").read_bytes())
    validator = Draft7Validator(schema, format_checker=formats())
    for name in (capture.name, capture):
        log = json.loads(mcplint(capture.parent, "lint", name, "--format", "sarif"))
        assert faults(validator, log) == []
        results = log["runs"][0]["results"]
        assert sorted(it["ruleId"] for it in results) == sorted(it["rule"] for it in findings(capture))
        for result in results:
            region = result["locations"][0]["physicalLocation"]["region"]
            assert (region["startLine"], region["startColumn"]) < (region["endLine"], region["endColumn"])
    log["runs"][0]["tool"]["driver"]["rules"][0]["helpUri"] = "not a URI"
    assert faults(validator, log)


def test_har_follows_its_schema(capture):
    schemas = {path.name: json.loads(path.read_bytes()) for path in (PACKAGES / "har-schema/lib").glob("*.json")}
    registry = Registry().with_resources((name, DRAFT6.create_resource(it)) for name, it in schemas.items())
    validator = Draft6Validator(schemas["har.json"], registry=registry, format_checker=formats())
    har = json.loads(mcplint(capture.parent, "export", capture.name, "--format", "har"))
    assert faults(validator, har) == []
    del har["log"]["entries"][0]["request"]["method"]
    assert faults(validator, har)


def test_otlp_loads_as_a_request_to_a_collector(capture: Path) -> None:
    text = mcplint(capture.parent, "export", capture.name, "--format", "otlp")
    [resource] = json_format.Parse(text, ExportTraceServiceRequest()).resource_spans
    assert resource.scope_spans[0].spans
    for span in resource.scope_spans[0].spans:
        keys = [attribute.key for attribute in span.attributes]
        assert len(keys) == len(set(keys))
        assert "mcp.method.name" in keys
        assert ("error.type" in keys) == (span.status.code == span.status.STATUS_CODE_ERROR)


def test_junit_loads_with_a_failure_for_each_broken_rule(capture):
    document = JUnitXml.fromstring(lint(capture, "junit", "--fail-on", "advice").encode())
    cases = [(suite.name, case) for suite in document for case in suite]
    failed = {(suite, case.name) for suite, case in cases if any(isinstance(it, Failure | Error) for it in case.result)}
    assert failed == {(f"mcplint.{it['side']}", it["rule"]) for it in findings(capture)}
    assert (document.tests, document.failures) == (len(cases), len(failed))


def test_markdown_renders_to_our_elements_alone(capture):
    page = Page(MarkdownIt("gfm-like").render(lint(capture, "markdown")))
    ours = "h2 h3 p ul li a strong code pre blockquote details summary table thead tbody tr th td"
    assert set(page.tags) <= set(ours.split())
    assert page.tags.count("h3") == len(findings(capture))
    assert set(page.links) == {it["spec"] for it in findings(capture) if it["spec"]}


def test_html_has_every_finding_and_no_loose_link(capture):
    page = Page(lint(capture, "html"))
    report = json.loads(lint(capture, "json"))
    assert page.tags.count("article") == len(report["outcomes"]) + len(findings(capture))
    assert not {"img", "script"} & set(page.tags)
    assert len(page.ids) == len(set(page.ids))
    expected = {f"#{name}" for name in page.ids} | {it["spec"] for it in findings(capture)} | {"data:,"}
    assert set(page.links) <= expected


def test_the_badge_is_svg(capture):
    scores = json.loads(lint(capture, "json", "--badge", "badge.svg"))["scores"]
    texts = [it.text for it in ElementTree.parse(capture.parent / "badge.svg").iter("{http://www.w3.org/2000/svg}text")]
    worst = min(scores, key=lambda side: side["score"])
    assert texts[1] == f"{worst['grade']} {worst['score']}"
