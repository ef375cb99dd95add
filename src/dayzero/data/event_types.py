"""The weight of each event type. A view weighs 1, and a negative weight is negative feedback."""

import math
from collections.abc import Mapping
from numbers import Real

from dayzero.data.normalisation import normalise_name
from dayzero.errors import InputError

# Each kind's weight and its names. The weights are a convention: they order the kinds by how much
# each commits a user, in the ratio of 1, 3 and 5 that is usual for views, carts and purchases.
EVENT_KINDS = {
    "impression": (
        0,
        "impression impressions scroll sessionstart search viewitemlist skip voided viewpromotion "
        "viewcart cartviewed productlistviewed productlistfiltered orderupdated",
    ),
    "view": (
        1,
        "view viewed views pv pageview productview viewitem viewproduct detail detailpageview "
        "click clicked selectitem visit open read seen ansicht aufruf klick vue clic visite vista "
        "visita productviewed productclicked selectpromotion",
    ),
    "play": (
        2,
        "play played watch watched listen listened stream download share comment productshared "
        "cartshared",
    ),
    "cart": (
        3,
        "cart addtocart addcart cartadd addedtocart basket addtobasket checkout begincheckout "
        "warenkorb panier ajoutpanier carrito productadded checkoutstarted addpaymentinfo "
        "addshippinginfo wishlistproductaddedtocart",
    ),
    "wishlist": (
        3,
        "wishlist addtowishlist save saved bookmark hold reserve merkliste productaddedtowishlist",
    ),
    "like": (
        4,
        "like liked love favorite favourite fav star thumbsup upvote follow rate rated rating "
        "review bewertung productreviewed",
    ),
    "purchase": (
        5,
        "purchase purchased buy bought order ordered transaction sale paid pending authorized "
        "partiallypaid partiallyrefunded subscribe loan borrow borrowed renew renewal kauf "
        "bestellung ausleihe achat commande pret emprunt compra pedido prestamo ordercompleted",
    ),
    "dislike": (-5, "dislike disliked thumbsdown downvote notinterested hide"),
}
# Each of these reverses a kind, and has that kind's weight negated.
REVERSAL_NAMES = {
    "cart": "removefromcart removedfromcart cartremove removefrombasket productremoved",
    "wishlist": "removefromwishlist unsave productremovedfromwishlist",
    "like": "unlike unstar unfavorite unfavourite unfollow",
    "purchase": "return returned refund refunded cancel cancelled canceled cancellation chargeback "
    "retoure rucksendung erstattung storno retour remboursement annulation devolucion reembolso "
    "cancelacion orderrefunded ordercancelled wcrefunded wccancelled paypalreversed",
}
# The other order statuses of Shopify, WooCommerce and Magento, as codes and as labels. An order
# that is valid is a purchase, and one that was never placed or paid has the weight 0.
_STATUSES = {
    "purchase": "unpaid due processing completed complete onhold holded pendingpayment "
    "pendingpaypal paymentreview paypalcanceledreversal wcpending "
    "wcprocessing wconhold wccompleted",
    "impression": "expired failed draft checkoutdraft autodraft trash fraud suspectedfraud "
    "wcfailed wccheckoutdraft",
}
# Each name's kind, and whether it reverses that kind.
KIND_BY_NAME = {
    name: (kind, names_by_kind is REVERSAL_NAMES)
    for names_by_kind in (
        {kind: names for kind, (_, names) in EVENT_KINDS.items()},
        _STATUSES,
        REVERSAL_NAMES,
    )
    for kind, names in names_by_kind.items()
    for name in names.split()
}
ORDER_STATUSES = frozenset(name for names in _STATUSES.values() for name in names.split())
# Magento's `closed` is a refunded order. Elsewhere it may be a finished one, so it stays unknown.
_MAGENTO_STATUSES = {"complete", "holded", "paymentreview", "suspectedfraud", "pendingpaypal"}
RATING_EVENTS = ("rate", "rated", "rating", "review", "bewertung", "productreviewed")
_LOAN_NAMES = (
    "loan",
    "borrow",
    "borrowed",
    "renew",
    "renewal",
    "ausleihe",
    "pret",
    "emprunt",
    "prestamo",
)
_LOAN_RETURN_NAMES = ("return", "returned", "retour", "devolucion")

EventWeights = Mapping[str, float]


def validate_weights(overrides: Mapping[str, object] | None) -> dict[str, float]:
    """Return the weights in `overrides` by normalised name. Each must be a finite number."""
    weights = {}
    for name, weight in (overrides or {}).items():
        if not isinstance(weight, Real) or not math.isfinite(weight):
            raise InputError(f"The weight of the event {name!r} is {weight!r}, and not a number.")
        weights[normalise_name(str(name))] = float(weight)
    return weights


def resolve_weights(types: set[str], overrides: EventWeights) -> dict[str, float]:
    """Return the weight of each recognised event type, by normalised name.

    Args:
        types: The normalised types in a log, which disambiguate names such as `return`.
        overrides: The caller's weights, which take precedence.
    """
    names_by_kind = {
        kind: f"{names} {_STATUSES.get(kind, '')}".split()
        for kind, (_, names) in EVENT_KINDS.items()
    }
    weights = {
        name: float(EVENT_KINDS[kind][0]) for kind in EVENT_KINDS for name in names_by_kind[kind]
    }
    weights |= overrides
    for kind, names in REVERSAL_NAMES.items():
        reversed_weights = [weights[name] for name in names_by_kind[kind] if name in types]
        weights |= dict.fromkeys(
            names.split(), -abs(max(reversed_weights, default=EVENT_KINDS[kind][0]))
        )
    if types & _MAGENTO_STATUSES:
        weights["closed"] = weights["refunded"]
    shop_names = {*EVENT_KINDS["cart"][1].split(), *EVENT_KINDS["purchase"][1].split()}
    if types & set(_LOAN_NAMES) or types & shop_names == {"checkout"}:
        # A library's `return` ends a loan, and is not negative feedback.
        weights |= dict.fromkeys((*_LOAN_RETURN_NAMES, "checkin"), 0.0)
    return weights | dict(overrides)
