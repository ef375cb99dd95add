import gzip

import pytest

from dayzero import InputError
from dayzero.readers import unpacking
from dayzero.readers.schemas.catalogues import CATALOGUE_SCHEMA, read_catalogue
from dayzero.readers.schemas.sheets import read_sheet

NAMESPACE = 'xmlns:g="http://base.google.com/ns/1.0"'
RSS = f"""<?xml version="1.0" encoding="UTF-8"?>
<rss version="2.0" {NAMESPACE}><channel><title>The shop</title>
<item><g:id>mug</g:id><title>Café Mug &amp; Lid</title><link>/mug</link><g:price>8.00 EUR</g:price>
<g:shipping><g:country>DE</g:country><g:price>4.90 EUR</g:price></g:shipping>
<g:product_type>Kitchen</g:product_type><g:product_type>Gifts</g:product_type></item>
<item><g:id>pan</g:id><title>Old</title><g:title><![CDATA[Iron Pan]]></g:title><link>/pan</link>
<g:price>30.00 EUR</g:price></item>
</channel></rss>
"""
ATOM = f"""<feed xmlns="http://www.w3.org/2005/Atom" {NAMESPACE}><title>The shop</title>
<entry><id>tag:shop,1</id><g:id>mug</g:id><title>Café Mug &amp; Lid</title><link href="/mug"/>
<g:price>8.00 EUR</g:price><g:product_type>Kitchen</g:product_type>
<g:product_type>Gifts</g:product_type></entry>
<entry><id>pan</id><title>Iron Pan</title><link href="/pan"/><g:price>30.00 EUR</g:price></entry>
</feed>"""
EXPECTED = {
    "id": ["mug", "pan"],
    "title": ["Café Mug & Lid", "Iron Pan"],
    "link": ["/mug", "/pan"],
    "price": ["8.00 EUR", "30.00 EUR"],
    "product_type": ["Kitchen|Gifts", ""],
}


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("feed.xml", RSS.encode()),
        ("feed.xml", ATOM.encode()),
        ("feed.txt", b"\xef\xbb\xbf\n" + RSS.replace("g:", "gm:").replace(":g=", ":gm=").encode()),
        ("feed.xml.gz", gzip.compress(RSS.replace("\n", "").encode(), mtime=0)),
        ("feed", RSS.replace("UTF-8", "UTF-16").encode("utf-16")),
        ("feed.xml", RSS.replace("UTF-8", "windows-1252").encode("cp1252")),
    ],
    ids=["rss", "atom", "prefix", "gzip", "utf-16", "cp1252"],
)
def test_a_feed_is_a_table_of_its_products(tmp_path, monkeypatch, name, content):
    monkeypatch.setattr(unpacking, "CHUNK_BYTES", 64)
    (tmp_path / name).write_bytes(content)
    sheet = read_sheet(tmp_path / name, CATALOGUE_SCHEMA, keep_column=lambda cells: True)
    assert {key: sheet[sheet.table.header.index(key)].tolist() for key in EXPECTED} == EXPECTED
    assert read_catalogue(tmp_path / name).titles == EXPECTED["title"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (RSS[:-60], "line 6 is not well-formed XML: the file is cut off"),
        (RSS.replace("&amp;", "&"), "line 3 is not well-formed XML"),
        (RSS.replace("UTF-8", "Shift_JIS"), "unsupported encoding"),
        (RSS.replace("<rss", '<!DOCTYPE rss [<!ENTITY a "aa">]><rss'), "DOCTYPE 'rss'"),
        (RSS.replace("<rss", '<!DOCTYPE rss [<!ENTITY a SYSTEM "a.txt">]><rss'), "DOCTYPE 'rss'"),
        (RSS.replace("<link>", "<a>" * 200), "nested more than 100 deep"),
        ("<rss>\n<channel><item><title>A post</title></item></channel></rss>", "namespace"),
        ("<products>\n<product>\n<title>Mug</title>\n</product>\n</products>", "is <products>"),
        ("<!DOCTYPE html>\n<html>\n<title>\nSign in\n</title>", "DOCTYPE 'html'"),
        ("<html>\n<body>\n502 Bad Gateway", "root element is <html>"),
    ],
    ids=lambda value: value[:20],
)
def test_other_markup_is_refused(tmp_path, content, message):
    (path := tmp_path / "items.csv").write_text(content)
    with pytest.raises(InputError, match=message):
        read_catalogue(path)
