"""The column names and cell encodings of each platform's product export."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd
import pyarrow as pa

from dayzero.data.normalisation import normalise_name
from dayzero.data.platforms import PARENT_ROW_PLATFORMS, Platform, detect_platform
from dayzero.data.titles import MAX_TITLE_LENGTH
from dayzero.data.values import Texts
from dayzero.readers.column_names import DEFAULT_ALIASES
from dayzero.readers.columns import TableSchema
from dayzero.readers.schemas.sheets import InputSheet


@dataclass(frozen=True)
class PlatformLayout:
    """How to read one platform's export. Each pattern must match a whole normalised name.

    Attributes:
        platform: None for a table that no known platform exported.
        role_aliases: For each role, the column names that replace the defaults, best first.
        option_columns: The columns whose values distinguish the variants of a product.
        variant_columns: The columns that belong to a variant even in a product's first row.
        product_columns: The columns that never belong to a variant.
        decode: Rewrites a sheet's cells in place, to undo the platform's encodings.
    """

    platform: Platform | None = None
    role_aliases: Mapping[str, str] = field(default_factory=dict)
    option_columns: str = (
        r"option\d?(value)?|variant(name|title)?|size|colou?r|material|pattern|style|format"
        r"|gro(ss)?e|farbe|taille|couleur|talla"
    )
    variant_columns: str = ""
    product_columns: str = ""
    decode: Callable[[InputSheet], None] = lambda sheet: None

    @property
    def has_parent_rows(self) -> bool:
        """Whether a product has a row that is separate from those of its variants."""
        return self.platform in PARENT_ROW_PLATFORMS


def find_columns(sheet: InputSheet, pattern: str) -> list[int]:
    """Return the indices of the columns of `sheet` whose normalised name matches `pattern`."""
    names = {index: normalise_name(sheet.table.header[index]) for index in sheet.cells}
    return [index for index, name in names.items() if name and re.fullmatch(pattern, name)]


def read_column(sheet: InputSheet, pattern: str) -> Texts:
    """Return the first column of `sheet` that matches `pattern` as text, or else blanks."""
    return sheet[next(iter(find_columns(sheet, pattern)), -1)]


def replace_cells(sheet: InputSheet, index: int, texts: Texts) -> None:
    """Store `texts` as the column of `sheet` at `index`. A null cell stays null."""
    is_present = np.asarray(sheet.cells[index].is_valid())
    sheet.cells[index] = pa.chunked_array([pa.array(texts.where(is_present), pa.large_string())])


def _replace_in_columns(sheet: InputSheet, pattern: str, old: str, new: str) -> None:
    """Replace the regular expression `old` in the columns whose name matches `pattern`."""
    for index in find_columns(sheet, pattern):
        if (texts := sheet[index]).str.contains(old).any():
            replace_cells(sheet, index, texts.str.replace(old, new, regex=True))


def _fill_blanks(sheet: InputSheet, role: str, fallback: Texts) -> None:
    if role in sheet:
        replace_cells(
            sheet, sheet.role_indices[role], sheet[role].mask(sheet[role] == "", fallback)
        )


def _decode_shopify(sheet: InputSheet) -> None:
    # An apostrophe keeps a spreadsheet from reading a code as a number.
    _replace_in_columns(sheet, "(variant)?(sku|barcode)", "^'", "")
    _replace_in_columns(sheet, "productcategory", "^Uncategorized$", "")
    if "item_id" in sheet and "title" in sheet:
        # An untitled row continues a product, even if an edit changed the spelling of its handle.
        ids = sheet["item_id"]
        titled_ids = ids[sheet["title"] != ""]
        if (is_orphan := ~ids.isin(titled_ids) & (ids != "")).any():
            ids_by_key = {normalise_name(text): text for text in titled_ids.tolist()}
            corrected = ids[is_orphan].map(lambda text: ids_by_key.get(normalise_name(text), text))
            replace_cells(sheet, sheet.role_indices["item_id"], ids.mask(is_orphan, corrected))


def _decode_woocommerce(sheet: InputSheet) -> None:
    _replace_in_columns(sheet, ".*", r"^'-", "-")  # Formula escaping writes a draft's -1 as '-1.
    # The variation inherits the parent's stock.
    _replace_in_columns(sheet, "stock", "^parent$", "")
    _replace_in_columns(sheet, "(short)?description", r"\\n", " ")
    for index in find_columns(sheet, "categories|tags"):
        # Commas separate the terms, and a comma inside a term has a backslash.
        if (texts := sheet[index]).str.contains("\\,", regex=False).any():
            split = [re.sub(r"(?<!\\), ?", "|", text).replace("\\,", ",") for text in texts]
            replace_cells(sheet, index, pd.Series(split, dtype="str") + "|")
    _fill_blanks(sheet, "description", read_column(sheet, "shortdescription"))


def _decode_magento(sheet: InputSheet) -> None:
    is_store_view = read_column(sheet, "storeviewcode") != ""
    skus = sheet["item_id"]
    overrides = is_store_view & skus.isin(skus[~is_store_view])
    sheet.skip_rows(overrides, "item_id", "comes again for one store view")
    _replace_in_columns(sheet, "categories", "Default Category/?", "")
    _replace_in_columns(sheet, "categories", "[/,]", "|")
    _fill_blanks(sheet, "description", read_column(sheet, "shortdescription"))


def _decode_prestashop(sheet: InputSheet) -> None:
    _fill_blanks(sheet, "description", read_column(sheet, "summary|shortdescription"))


def _decode_google_merchant(sheet: InputSheet) -> None:
    categories = read_column(sheet, "googleproductcategory")
    _fill_blanks(sheet, "genres", categories.mask(categories.str.isdecimal(), ""))


def _decode_gorse(sheet: InputSheet) -> None:
    # An item has no title, and its comment is optional free text.
    _fill_blanks(sheet, "title", sheet["item_id"])
    if "title" in sheet:
        replace_cells(
            sheet, sheet.role_indices["title"], sheet["title"].str.slice(0, MAX_TITLE_LENGTH)
        )


_LAYOUTS = (
    PlatformLayout(),
    PlatformLayout(
        Platform.SHOPIFY,
        {
            "item_id": f"itemid productid id urlhandle handle {DEFAULT_ALIASES['item_id']}",
            "genres": "genres productcategory producttype type categories category tags",
        },
        option_columns=r"option\dvalue",
        variant_columns=r"variant.+|option\dvalue|sku|barcode|price.*|compareatprice.*|costperitem"
        r"|inventory.+|continuesellingwhenoutofstock|weight(valuegrams|unitfordisplay)"
        r"|chargetax|taxcode|unitprice.+|requiresshipping|fulfillmentservice",
        product_columns=r"image(src|source|position|alttext)|productimageurl|status|published.*"
        r"|productcategory|(product)?type|tags",
        decode=_decode_shopify,
    ),
    PlatformLayout(
        Platform.WOOCOMMERCE,
        {
            "description": "description shortdescription",
            "creator": f"creator brands {DEFAULT_ALIASES['creator']}",
        },
        option_columns=r"attribute\d+values",
        product_columns=r"type|parent|visibilityincatalog(ue)?|isfeatured|position|tags"
        r"|shortdescription|allowcustomerreviews|attribute\d+(visible|global|default)",
        decode=_decode_woocommerce,
    ),
    PlatformLayout(
        Platform.MAGENTO,
        {
            "item_id": "itemid sku",
            "genres": "genres categories",
            "description": "description shortdescription",
        },
        product_columns=r"producttype|visibility|configurablevariation.*|attributesetcode|urlkey"
        r"|meta.+|shortdescription|storeviewcode|productwebsites|(created|updated)at|useconfig.+",
        decode=_decode_magento,
    ),
    PlatformLayout(
        Platform.PRESTASHOP,
        {
            "genres": f"genres categoriesxyz {DEFAULT_ALIASES['genres']} tagsxyz",
            "other_ids": "otherids reference sku",
        },
        decode=_decode_prestashop,
    ),
    PlatformLayout(
        Platform.GOOGLE_MERCHANT,
        {
            "item_id": "itemid id",
            "genres": f"{DEFAULT_ALIASES['genres']} googleproductcategory",
        },
        decode=_decode_google_merchant,
    ),
    PlatformLayout(
        Platform.GORSE, {"title": "title name comment description"}, decode=_decode_gorse
    ),
)
_SHOPIFY_CATEGORIES = ("productcategory", "standardizedproducttype", "category", "categories")
_BY_PLATFORM = {layout.platform: layout for layout in _LAYOUTS}


def find_layout(column_names: Sequence[str]) -> PlatformLayout:
    """Return the layout of the platform that exports `column_names`, or the generic one."""
    return _BY_PLATFORM[detect_platform(column_names)]


@dataclass(frozen=True)
class CatalogueSchema(TableSchema):
    """A schema whose aliases depend on the platform that is detected from the header."""

    stored_columns: tuple[str, ...] = ()  # of the catalogue that the rows update
    id_names: tuple[str, ...] = ()  # the names of that catalogue's id column

    def get_layout(self, header: Sequence[str]) -> PlatformLayout:
        """Return the layout of the stored catalogue's platform, or else that of `header`."""
        stored_layout = find_layout(self.stored_columns)
        return stored_layout if stored_layout.platform else find_layout(header)

    def list_aliases(self, header: Sequence[str]) -> dict[str, str]:
        """Return each role's space-separated aliases for a table with `header`, best first."""
        aliases = DEFAULT_ALIASES | dict(self.aliases) | dict(self.get_layout(header).role_aliases)
        aliases["item_id"] = " ".join(
            [*self.id_names, aliases["item_id"], DEFAULT_ALIASES["item_id"]]
        )
        return aliases

    def match_roles(self, header: Sequence[str]) -> dict[str, int]:
        """Return the index of each role that `header` names, under its platform's aliases."""
        return TableSchema.match_roles(replace(self, aliases=self.list_aliases(header)), header)


def find_shopify_genre_columns(column_names: Sequence[str]) -> list[str]:
    """Return those of `column_names` from which `merge_shopify_genres` takes genres."""
    keys = (*_SHOPIFY_CATEGORIES, "producttype", "customproducttype", "type", "tags")
    return [name for key in keys for name in column_names if normalise_name(name) == key]


def merge_shopify_genres(table: pd.DataFrame) -> Texts:
    """Return each product's category and type, joined by bars, from the columns of `table`.

    Tags are added where both are blank, or if the export has no column for the category.
    """
    names = find_shopify_genre_columns(list(table.columns))
    has_category = any(normalise_name(name) in _SHOPIFY_CATEGORIES for name in names)
    are_fallbacks = [has_category and normalise_name(name) == "tags" for name in names]
    merged = []
    for cells in zip(*(table[name].fillna("").tolist() for name in names), strict=True):
        genres: list[str] = []
        for cell, is_fallback in zip(cells, are_fallbacks, strict=True):
            genres += cell.split("|") if cell and not (is_fallback and genres) else []
        merged.append("|".join(dict.fromkeys(genres)))
    return pd.Series(merged, table.index, dtype="str")
