"""Regular expressions for the currency codes and signs around a price."""

# ISO 4217's currencies in use, and those withdrawn recently enough to be in a shop's data.
_CODES = (
    "AED|AFN|ALL|AMD|ANG|AOA|ARS|AUD|AWG|AZN|BAM|BBD|BDT|BGN|BHD|BIF|BMD|BND|BOB|BRL|BSD|BTN|BWP|"
    "BYN|BZD|CAD|CDF|CHF|CLF|CLP|CNY|COP|CRC|CUC|CUP|CVE|CZK|DJF|DKK|DOP|DZD|EGP|ERN|ETB|EUR|FJD|"
    "FKP|GBP|GEL|GHS|GIP|GMD|GNF|GTQ|GYD|HKD|HNL|HRK|HTG|HUF|IDR|ILS|INR|IQD|IRR|ISK|JMD|JOD|JPY|"
    "KES|KGS|KHR|KMF|KPW|KRW|KWD|KYD|KZT|LAK|LBP|LKR|LRD|LSL|LYD|MAD|MDL|MGA|MKD|MMK|MNT|MOP|MRU|"
    "MUR|MVR|MWK|MXN|MYR|MZN|NAD|NGN|NIO|NOK|NPR|NZD|OMR|PAB|PEN|PGK|PHP|PKR|PLN|PYG|QAR|RON|RSD|"
    "RUB|RWF|SAR|SBD|SCR|SDG|SEK|SGD|SHP|SLE|SLL|SOS|SRD|SSP|STN|SVC|SYP|SZL|THB|TJS|TMT|TND|TOP|"
    "TRY|TTD|TWD|TZS|UAH|UGX|USD|UYU|UZS|VED|VES|VND|VUV|WST|XAF|XCD|XCG|XOF|XPF|YER|ZAR|ZMW|ZWG|"
    "ZWL"
)
_SIGNS = r"(?:US|CA|AU|NZ|HK|MX|NT|[ACRS])?\$|[€£¥￥₹₩₽₺₪₫₴₱₦฿円元원]|[Kk]r\.?|zł|Kč|Rs\.?|Rp\.?"
_SPACE = "[ \xa0\u202f]"

# Group 1 is the number's sign. A code needs a space after it, since `PEN001` is a product's code.
PREFIX = rf"^([+-]?)(?:(?:{_CODES}){_SPACE}(?:{_SIGNS})?|(?:{_SIGNS}){_SPACE}?)"
UNSPACED_PREFIX = rf"^(?:{_CODES})([\d.,]*\d[.,]\d\d)$"  # group 1 is the amount
SUFFIX = rf"(?:[,:]-)?(?:{_SPACE}?(?:{_SIGNS}))?(?:{_SPACE}?(?:{_CODES}))?$"
# Prices in these have no fraction, so `12.000` is twelve thousand.
WITHOUT_FRACTION = r"CLP|COP|HUF|IDR|ISK|JPY|KRW|PYG|VND|XAF|XOF|Rp|₫"
