"""Word's documents, workbooks and CSV files. The sentences are model-written."""

import io
import zipfile

import openpyxl
import pytest
from lxml import etree
from openpyxl.chart import BarChart, Reference
from openpyxl.styles import Font

from lrmt.jobs.core.errors import InputError
from lrmt.jobs.documents.formats import xml_files
from tests.documents import Model, copying, reversing, shouting, translated

W = "http://schemas.openxmlformats.org/wordprocessingml/2006/main"
RELATIONSHIP = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"


def run(text, properties=""):
    return f'<w:r><w:rPr>{properties}</w:rPr><w:t xml:space="preserve">{text}</w:t></w:r>'


def field(instruction, shown):
    begin, separate, end = (f'<w:r><w:fldChar w:fldCharType="{each}"/></w:r>' for each in ("begin", "separate", "end"))
    return f"{begin}<w:r><w:instrText>{instruction}</w:instrText></w:r>{separate}{run(shown)}{end}"


def zipped(parts):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, part in parts.items():
            archive.writestr(name, part)
    return content.getvalue()


def parts_of(content):
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def word_file(body, prologue=""):
    def relationships(**targets):
        each = (f'<Relationship Id="{k}" Type="{RELATIONSHIP}/{k}" Target="{name}"/>' for k, name in targets.items())
        return f"<Relationships>{''.join(each)}</Relationships>"

    return zipped(
        {
            "_rels/.rels": relationships(officeDocument="word/document.xml"),
            "word/_rels/document.xml.rels": relationships(header="header1.xml", footnotes="/word/footnotes.xml"),
            "word/document.xml": f'{prologue}<w:document xmlns:w="{W}"><w:body>{body}</w:body></w:document>',
            "word/header1.xml": f'<w:hdr xmlns:w="{W}"><w:p>{run("Page ")}{field("PAGE", "iv")}</w:p></w:hdr>',
            "word/footnotes.xml": f'<w:footnotes xmlns:w="{W}"><w:p>{run("A note")}</w:p></w:footnotes>',
            "word/media/picture.png": b"\x89PNG",
        }
    )


def paragraphs(part):
    """Shows each paragraph's text, with stars around bold runs, and the names of what is not text."""

    def shown(element):
        name = etree.QName(element).localname
        if name == "t":
            return f"*{element.text}*" if element.getparent().find("{*}rPr/{*}b") is not None else element.text
        inside = "".join(shown(each) for each in element if etree.QName(each).localname not in ("rPr", "pPr"))
        return inside if name in ("r", "p") else f"<{name}>" if not len(element) else f"<{name} {inside}>"

    return [shown(each) for each in etree.fromstring(part).iter("{*}p")]


BODY = f"""
<w:p><w:pPr><w:jc w:val="center"/></w:pPr>{run("Dear {na")}<w:proofErr/>{run("me} re", '<w:lang w:val="en"/>')}
{run("ad ")}{run("these rules", "<w:b/>")}{run(" with ")}<w:hyperlink>{run("care")}</w:hyperlink>{run(".")}
<w:r><w:footnoteReference/><w:tab/></w:r>{run("Thank you")}</w:p>
<w:tbl><w:tr><w:tc><w:p>{run("Type ")}{run("ls", '<w:rStyle w:val="HTMLCode"/>')}</w:p></w:tc></w:tr></w:tbl>
<w:p>{run("See ")}{field("HYPERLINK x", "our site")}<w:del><w:r><w:delText>gone</w:delText></w:r></w:del></w:p>
<w:p>{run("Big box")}<w:r><w:drawing><w:docPr descr="a cat"/><w:p>{run("In here")}</w:p></w:drawing></w:r></w:p>
"""


def test_a_word_file_keeps_its_formatting_and_its_sentences_are_read_whole(tmp_path):
    model = reversing()
    source = word_file(BODY)
    parts = parts_of(translated(tmp_path, "a.docx", source, model)[0])
    assert model.seen[0] == "Dear X1 read these rules with care."
    assert paragraphs(parts["word/document.xml"]) == [
        "<hyperlink CARE> WITH *RULES THESE* READ {name} DEAR.<footnoteReference><tab>YOU THANK",
        "ls TYPE",
        "<fldChar><instrText><fldChar>SITE OUR<fldChar> SEE<del <delText>>",
        "BOX BIG<drawing <docPr>HERE IN>",
        "HERE IN",
    ]
    assert paragraphs(parts["word/header1.xml"]) == ["<fldChar><instrText><fldChar>iv<fldChar> PAGE"]
    assert paragraphs(parts["word/footnotes.xml"]) == ["NOTE A"]
    for kept in (b'<w:pPr><w:jc w:val="center"/></w:pPr>', b'descr="CAT A"', b'<w:b/><w:lang w:val="de"/>'):
        assert kept in parts["word/document.xml"]
    assert parts["word/media/picture.png"] == b"\x89PNG"
    assert parts_of(translated(tmp_path, "a.docx", source, copying())[0]) == parts_of(source)


def test_a_word_file_turns_right_to_left(tmp_path):
    body = parts_of(translated(tmp_path, "a.docx", word_file(BODY), shouting("urd_Arab"))[0])["word/document.xml"]
    assert b'<w:pPr><w:bidi w:val="1"/><w:jc' in body
    assert b'<w:b/><w:rtl w:val="1"/><w:lang w:bidi="ur"/>' in body


def test_bombs_entities_and_other_archives_are_refused(tmp_path):
    refused = {
        "unpacks to over 300 times its size": zipped({"word/document.xml": bytes(65 << 20)}),
        "uses XML entities": word_file("&a;", '<!DOCTYPE d [<!ENTITY a "text">]>'),
        "holds no document": zipped({"a.txt": "text"}),
        "it is damaged": word_file(BODY)[:-30],
    }
    for message, content in refused.items():
        with pytest.raises(InputError, match=f"^a.docx .*{message}"):
            translated(tmp_path, "a.docx", content)


def workbook(*rows):
    book = openpyxl.Workbook()
    sheet = book.active
    for row in rows:
        sheet.append(row)
    sheet["B3"].font = Font(bold=True)
    sheet.column_dimensions["B"].width = 40
    chart = BarChart()
    chart.add_data(Reference(sheet, 1, 2, 1, 4))
    sheet.add_chart(chart)
    book.create_sheet("other").append(["left", "alone"])
    book.save(content := io.BytesIO())
    return content.getvalue()


def test_a_workbook_gains_a_shaded_column_of_text_and_loses_nothing(tmp_path):
    source = workbook(["Stock"], ["id", "Label", "sum"], [1, "red\ncup", "=A3*2"], [2, 7], [3, "sum it"])
    model = Model(lambda line: "=SUM(A1)" if line == "sum it" else line.upper())
    output, _ = translated(tmp_path, "a.xlsx", source, model, column="label")
    sheet = openpyxl.load_workbook(io.BytesIO(output)).active
    assert [cell.value for cell in sheet["D"]] == [None, "Label (deu_Latn)", "RED\nCUP", None, "=SUM(A1)"]
    assert (sheet["D5"].data_type, sheet["C3"].value, sheet.column_dimensions["D"].width) == ("s", "=A3*2", 40)
    assert (sheet["D3"].font.b, sheet["D3"].fill.fgColor.rgb, sheet["B3"].fill.fill_type) == (True, "FFFFF2CC", None)
    before, after = parts_of(source), parts_of(output)
    assert {name for name in before if before[name] != after[name]} == {"xl/worksheets/sheet1.xml", "xl/styles.xml"}
    assert parts_of(translated(tmp_path, "a.xlsx", output, column="label")[0]) == after


def test_the_limit_on_xml_counts_a_part_of_any_name_and_each_copy_of_a_shared_string(tmp_path, monkeypatch):
    monkeypatch.setattr(xml_files, "_MOST_XML_BYTES", 100_000)
    parts = parts_of(word_file(BODY + " " * 60_000))
    parts["_rels/.rels"] += b" " * 60_000
    with pytest.raises(InputError, match=r"^a.docx is over .* once unpacked"):
        translated(tmp_path, "a.docx", zipped(parts))

    parts = parts_of(workbook(["English"], *[[1]] * 20))
    parts["xl/worksheets/sheet1.xml"] = parts["xl/worksheets/sheet1.xml"].replace(b't="n"', b't="s"')
    parts["xl/strings.xml"] = f"<sst><si><t>English</t></si><si><t>{'word ' * 2000}</t></si></sst>"
    listing = f'<Relationship Id="s" Type="{RELATIONSHIP}/sharedStrings" Target="strings.xml"/></Relationships>'
    parts["xl/_rels/workbook.xml.rels"] = (
        parts["xl/_rels/workbook.xml.rels"].decode().replace("</Relationships>", listing)
    )
    assert sum(map(len, parts.values())) < 100_000
    with pytest.raises(InputError, match=r"^a.xlsx is over .* once unpacked"):
        translated(tmp_path, "a.xlsx", zipped(parts))


def test_a_comment_among_the_relationships_is_passed_over(tmp_path):
    parts = parts_of(word_file(BODY))
    parts["_rels/.rels"] = parts["_rels/.rels"].replace(b"<Relationships>", b"<Relationships><!-- a note -->")
    assert b"THANK YOU" in parts_of(translated(tmp_path, "a.docx", zipped(parts))[0])["word/document.xml"]


def test_only_the_empty_cells_of_a_workbook_s_target_column_are_filled(tmp_path):
    source = workbook(["German", "English"], ["Ja", "Yes"], [None, "No"], ["=A2", "Yes"])
    output, summary = translated(tmp_path, "a.xlsx", source)
    assert [cell.value for cell in openpyxl.load_workbook(io.BytesIO(output)).active["A"]] == [
        "German",
        "Ja",
        "NO",
        "=A2",
    ]
    assert (summary["segments"], summary["kept"]) == (1, 2)


@pytest.mark.parametrize(
    ("name", "column", "source", "expected"),
    [
        (
            "a.csv",
            None,
            'id,en,de\r\n007,"a, b",\r\n"8",yes,ja\r\n9,no',
            'id,en,de\r\n007,"a, b","A, B"\r\n"8",yes,ja\r\n9,no,NO',
        ),
        (
            "a.csv",
            "note",
            'Title\nid;Note\n\n1; "a ""b""\nC"\n2;\n',
            'Title\nid;Note;Note (deu_Latn)\n\n1; "a ""b""\nC";"A ""B""\nC"\n2;;\n',
        ),
        ("a.csv", "note", "source,target,note\na,,b\n", "source,target,note,note (deu_Latn)\na,,b,B\n"),
        ("a.csv", None, "\ufeffEnglish\n=cmd\n", "\ufeffEnglish,deu_Latn\n=cmd,'=CMD\n"),
        ("a.csv", None, "English\nyes, do\nno\n", 'English;deu_Latn\nyes, do;"YES, DO"\nno;NO\n'),
        ("a.tsv", None, 'en\tx\n"Go\t1\nno\t2\n', 'en\tx\tdeu_Latn\n"Go\t1\t"GO\nno\t2\tNO\n'),
        ("a.tsv", None, 'source\ttarget\n"Go," he said\t\n', 'source\ttarget\n"Go," he said\t"GO," HE SAID\n'),
    ],
)
def test_a_table_s_other_cells_stay_as_they_are_written(tmp_path, name, column, source, expected):
    assert translated(tmp_path, name, source, column=column)[0] == expected


@pytest.mark.parametrize(
    ("column", "source", "message"),
    [
        (None, "id,label\n1,English\n", "name the column of a.csv to translate. Its headings are: id, label"),
        ("lable", "id,label\n1,a\n", "a.csv has no column 'lable'. Did you mean 'label'"),
        ("label", "label,label\na,b\n", "several columns"),
        ("label", "id,label\n1,a, b\n", "a.csv, line 2: 3 cells in a table of 2 columns"),
        ("label", 'id,label\n1,a\n2,"b\n3,c\n', "a.csv, line 3: unbalanced double quotes"),
        ("label", "", "a.csv is empty"),
    ],
)
def test_a_table_that_is_unclear_is_refused(tmp_path, column, source, message):
    with pytest.raises(InputError, match=message):
        translated(tmp_path, "a.csv", source, column=column)
