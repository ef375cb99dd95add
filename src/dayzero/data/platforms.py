"""Detecting the platform that exported a catalogue, from its column names."""

from collections.abc import Iterable
from enum import StrEnum

from dayzero.data.normalisation import normalise_name


class Platform(StrEnum):
    """A shop platform or service whose catalogue export has a known layout."""

    SHOPIFY = "Shopify"
    WOOCOMMERCE = "WooCommerce"
    MAGENTO = "Magento"
    PRESTASHOP = "PrestaShop"
    GOOGLE_MERCHANT = "Google Merchant"
    GORSE = "Gorse"


# These give a product a row of its own, to which the rows of its variants are linked.
PARENT_ROW_PLATFORMS = (Platform.WOOCOMMERCE, Platform.MAGENTO)
# Of each space-separated group of a signature, the table must have one `|`-separated name.
_SIGNATURES = (
    (Platform.SHOPIFY, "urlhandle"),
    (
        Platform.SHOPIFY,
        "handle variantsku|variantprice|variantinventoryqty|option1value|bodyhtml|productcategory"
        "|published",
    ),
    (Platform.WOOCOMMERCE, "visibilityincatalog|visibilityincatalogue"),
    (Platform.WOOCOMMERCE, "type name id|sku parent|regularprice"),
    (Platform.WOOCOMMERCE, "type name sku published"),
    (Platform.MAGENTO, "sku configurablevariations|productonline|attributesetcode|storeviewcode"),
    (Platform.PRESTASHOP, "active01|categoriesxyz|pricetaxexcluded|pricetaxexcl"),
    (Platform.GOOGLE_MERCHANT, "id title availability|googleproductcategory link|imagelink|price"),
    (Platform.GORSE, "itemid ishidden"),
    (Platform.GORSE, "itemid labels timestamp comment"),
)


def detect_platform(column_names: Iterable[str]) -> Platform | None:
    """Return the first platform whose signature is among `column_names`, or None."""
    names = set(map(normalise_name, column_names))
    for platform, signature in _SIGNATURES:
        if all(not names.isdisjoint(group.split("|")) for group in signature.split()):
            return platform
    return None
