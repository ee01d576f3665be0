"""A comparison as JUnit XML."""

from xml.etree import ElementTree

from matchmark._util.text import escape_control_characters
from matchmark.reports.sections.comparison import describe_finding
from matchmark.results.gate.comparison import Comparison


def render_junit(comparison: Comparison) -> str:
    """A test case for each finding, in a suite for each input and split."""
    root = ElementTree.Element("testsuites", name="matchmark")
    suites: dict[str, ElementTree.Element] = {}
    for finding in comparison.findings:
        suite = escape_control_characters(f"{finding.track}: {finding.input} ({finding.split})")
        if suite not in suites:
            suites[suite] = ElementTree.SubElement(root, "testsuite", name=suite)
        name = escape_control_characters(f"{finding.key} {finding.metric or 'runs'}")
        case = ElementTree.SubElement(suites[suite], "testcase", classname=suite, name=name)
        message = escape_control_characters(describe_finding(finding))
        tag = "failure" if finding.is_regression else "system-out"
        attributes = {"type": finding.verdict, "message": message} if finding.is_regression else {}
        ElementTree.SubElement(case, tag, attributes).text = message
    for element in (root, *suites.values()):
        element.set("tests", str(len(element.findall(".//testcase"))))
        element.set("failures", str(len(element.findall(".//failure"))))
        element.set("errors", "0")
    ElementTree.indent(root)
    return ElementTree.tostring(root, encoding="utf-8", xml_declaration=True).decode() + "\n"
