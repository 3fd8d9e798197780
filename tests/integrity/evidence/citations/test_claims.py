import pytest

from hopdiff.integrity.evidence.citations import check_citations

BRIDGE = "The bridge opened in 1932."
SOURCES = dict.fromkeys([1, 2, 3], BRIDGE)


def checked(answer, sources=SOURCES, **options):
    return [(c.source, c.supported) for c in check_citations(answer, sources, **options).claims]


ONE = r"""[1]|[ 1 ]|[^1]|[^1^]|[[1]]|[#1]|\[1\]|［１］|【1】|〔1〕|^[1]|^1^|¹|(1)|([1])|**[1]**
    |[1](https://example.com/a_(b))|[[1]](https://example.com "A title")|[1](#ref-1)
    |[Source 1]|[source 1]|[SOURCE: 1]|[Source #1]|[source_1]|[Source ID: 1]|[source=1]|[src 1]
    |(Source 1)|(see Source 1)|(source: 1)|(doc 1)|(Doc. 1)|[doc1]|[doc_1]|[doc-1]|[Document 1]
    |（来源1）|[文档1]|[Quelle 1]|[ref 1]|[Ref. 1]|[S1]|[D1]|[citation:1]|[cite: 1]|[web:1]|[ID:1]
    |[passage 1]|[chunk 1]|[context 1]|[Search result 1]|[^source1]|[Source 1: A history]
    |[1, p. 4]|[1, pp. 4-6]|[1, pp. 4, 9]|[1 p.4]|[1, page 12]|[1:45]|[1, §2.3]|[1, Table 2]
    |[1, ch. 2, p. 7]|(Source 1, p. 4)|[doc1, lines 3-9]|[see 1]|[Source 1, "A history"]
    |【1†source】|【1†L10-L20】|【4:1†source】|【1:0†source】|<sup>1</sup>|<sup>[1]</sup>
    |<cite>1</cite>|<source id="1"/>|\cite{1}|:contentReference[oaicite:1]{index=1}
    |citeturn0search1|(Source [1])|(see [1])|([Source 1](https://example.com))"""


@pytest.mark.parametrize(
    "marker", [*map(str.strip, ONE.split("|")), "\ue200cite\ue202turn0news1\ue201"]
)
@pytest.mark.parametrize("form", ["{} {}.", "{}{}.", "{}.{}", "{}. {}", "- {} {}\n- More"])
def test_each_style_is_read_and_checked(marker, form):
    assert checked(form.format("The bridge opened in 1932", marker)) == [(1, True)]
    assert checked(form.format("The bridge opened in 1933", marker)) == [(1, False)]


@pytest.mark.parametrize(
    "marker",
    """[1][2][3]|[1, 2, 3]|[1,2,3]|[1-3]|[1–3]|[1; 2; 3]|[1], [2], [3]|[1]–[3]|[1], [2] and [3]
    |[Sources 1, 2 and 3]|[Source 1, Source 2, Source 3]|(docs 1-3)|[doc1][doc2][doc3]|¹˒²˒³
    |[1, p. 4; 2, p. 7; 3]|[cite: 1, 2, 3]|[^1][^2][^3]|<sup>1,2,3</sup>|[[1], [2], [3]]
    |【4:1†source】【4:2†source】【4:3†source】|【1、2、3】|(Source 1; Source 2) [3]""".split("|"),
)
def test_several_sources(marker):
    answer = f"The bridge opened in 1932 {marker.strip()}."
    assert checked(answer) == [(1, True), (2, True), (3, True)]


@pytest.mark.parametrize(
    "answer",
    [
        "According to Source 1, the bridge opened in {}.",
        "According to [1], the bridge opened in {}.",
        "Source 1 states that the bridge opened in {}.",
        "It is old. [1] says that the bridge opened in {}.",
        "As stated in document 1, the bridge opened in {}.",
        "[1] The bridge opened in {}.",
        "Facts:\n- [1] The bridge opened in {}.",
        "- **Source 1**: The bridge opened in {}.",
        '<cite index="1-2">The bridge opened in {}</cite>.',
        "[cite_start]The bridge opened in {} [cite: 1].",
        "The bridge opened in {}.\n[1]",
        "The bridge opened in {}.\n\nSource: [1]",
        "The bridge opened in {}.\n\n(Source 1)",
        "**In {} the bridge opened[1]**",
        "* In {} the bridge opened[1]\n* More",
        "In {} the bridge[1] (it is) opened.",
        "| Event | Year |\n|---|---|\n| The bridge opened | {} [1] |",
        "The bridge opened\r\nin {} [1].\r\n",
    ],
)
def test_where_a_marker_stands(answer):
    assert checked(answer.format(1932)) == [(1, True)]
    assert checked(answer.format(1933)) == [(1, False)]


@pytest.mark.parametrize(
    "answer",
    [
        "It covers 5 km² and x² is 10².",
        "Do this: (1) open it, and (2) close it.",
        "It opened (1932).",
        "It has been open source 2 years.",
        "- [x] done, see [the guide](https://example.com) [sic]",
        "Call f(1).",
        "It is `a[1]` or `[Source 1]`.",
        "Set grid[1][2] = 0 and rows[1].name.",
        "It is long (about 2 km) and old (since 1932).",
    ],
)
def test_what_only_looks_like_a_citation(answer):
    assert checked(answer) == []


@pytest.mark.parametrize(
    "marker",
    [
        "[smith2020]",
        "[^smith2020]",
        "[@smith2020, p. 4]",
        "(Smith, 2020)",
        "(Smith, 2020, p. 4)",
        r"\cite{smith2020}",
        "[history.pdf]",
        "(Source: history.pdf, page 3)",
        "【4:0†history.pdf】",
    ],
)
def test_a_source_is_known_by_its_name_or_its_files(marker):
    names = {"file_names": {"smith2020": "history.pdf"}}
    answer = f"The bridge opened in 1932 {marker}."
    assert checked(answer, {"smith2020": BRIDGE}, **names) == [("smith2020", True)]


@pytest.mark.parametrize(
    "marker",
    ["[^note]", "[Source: other.pdf]", "(Jones et al., 2019)", "[@jones]", "[Source 9]", "[12345]"],
)
def test_an_unknown_source_fails_beside_a_good_claim(marker):
    found = check_citations(f"The bridge opened [1]. It fell down {marker}.", SOURCES)
    assert (found.passed, found.claims[-1].reason) == (False, "its source was not given")


@pytest.mark.parametrize(("given", "cited"), [([0, 4], 0), ([4], 4), (["4:0"], "4:0"), ([7], 0)])
def test_a_dagger_cites_by_the_numbering_that_was_given(given, cited):
    found = checked("The bridge opened【4:0†source】.", dict.fromkeys(given, BRIDGE))
    assert found == [(cited, cited in given)]


@pytest.mark.parametrize(
    "references",
    [
        "[^1]: Smith, A History of Bridges, 1999.",
        "[^1]: Smith, A History.\n    Second edition, 2001.\n[^2]: Never cited, 1999.",
        "[1]: https://example.com/2020 'A title'",
        "[1] Smith, A History of Bridges, 1999.",
        "[1] https://example.com/2020",
        "[1] notes.txt\n[2] more.txt",
        "## References\n\n1. Smith, 1999.\n2. Jones, 2001.",
        "**Sources:**\n- [1] Smith, 1999.\n- [Source 2] Jones, 2001.",
        "Sources:\n- Source 1: Smith, 1999\n- Source 2",
        "Sources: [1]",
        "Sources: [1] Smith, 1999",
        "---\n¹ Smith, 1999.",
    ],
)
def test_a_list_of_references_claims_nothing(references):
    found = check_citations(f"The bridge opened in 1932 [^1].\n\n{references}\n", SOURCES)
    assert ([(c.source, c.supported) for c in found.claims], found.uncited) == ([(1, True)], 0)


@pytest.mark.parametrize(
    "rest",
    [
        "\n\n[^1]: It fell down in 1999 [2].",
        "\n\nSources:\n[1] Smith.\n\nIt fell down in 1999 [1].",
        "\n\nNotes:\n- It fell down in 1999 [1].",
        "\n\n[1] says that it fell down in 1999.",
        "\n\n[1] It fell down in 1999 [1].",
        " It fell down in 1999\n[1] and sank.",
        " It fell down in 1999.\n\nSources: [2]",
        "\n\nIt opened.\nSource: [2]\n\nIt fell down in 1999.\nSource: [2]",
        "\n\n    It fell down in 1999 [1].",
        "\n\n[2] says it opened, and then it fell down in 1999[1].",
    ],
)
def test_a_claim_does_not_hide_among_the_references(rest):
    assert not check_citations(f"The bridge opened in 1932 [1].{rest}", SOURCES).passed


@pytest.mark.parametrize(
    "answer", ["", "The bridge opened.", "It opened {{a}}.", "```\nIt opened [1].\n```", "[^1]: A"]
)
def test_sources_with_no_claim_to_check_do_not_pass(answer):
    assert not check_citations(answer, SOURCES).passed


def test_with_no_sources_and_no_citations_nothing_fails():
    assert check_citations("The bridge opened.", {}).passed
