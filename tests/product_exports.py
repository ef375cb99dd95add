"""Product exports in each platform's layout."""

SHOPIFY = """\
Handle,Title,Body (HTML),Vendor,Product Category,Type,Tags,Published,Option1 Name,Option1 Value,\
Variant SKU,Variant Inventory Qty,Variant Price,Variant Compare At Price,Image Src,Status
apron,Linen Apron,<p>Washed.</p>,Mora,,Aprons,linen,TRUE,Size,Small,AP-S,0,18.00,25.00,a1.jpg,active
apron,,,,,,,,,Large,AP-L,4,22.50,,a2.jpg,
apron,,,,,,,,,,,,,,a3.jpg,
jug,Clay Jug,,Tove,Home > Kitchen,Jugs,clay,TRUE,Title,Default Title,'0071,2,12.00,,j.jpg,active
mitt,Oven Mitt,,Mora,,,"gift, cotton",TRUE,Colour,Red,,0,9.00,,,active
mitt,,,,,,,,,Blue,,0,9.00,,,
tray,Oak Tray,,Tove,,Trays,,FALSE,Title,Default Title,TR-1,7,30.00,,,draft
whisk,Wire Whisk,,Tove,,Whisks,,FALSE,Title,Default Title,WH-1,1,6.00,,,archived
"""
SHOPIFY_CURRENT = (
    "URL handle,Title,Description,Vendor,Product category,Type,Tags,Published on online store,"
    "Option1 name,Option1 value,SKU,Inventory quantity,Price,Compare-at price,Product image URL,"
    "Status\n" + SHOPIFY.partition("\n")[2]
)
WOOCOMMERCE = """\
ID,Type,SKU,Name,Published,Visibility in catalog,Short description,Description,Stock,\
Regular price,Categories,Parent,Attribute 1 name,Attribute 1 value(s)
22,variation,AP-L,Linen Apron - Large,1,visible,,,4,22.5,,id:20,Size,Large
20,variable,AP,Linen Apron,1,visible,Washed.,,,,Kitchen > Aprons,,Size,"Small, Large, Tall"
21,variation,AP-S,Linen Apron - Small,1,visible,,,0,18,,AP,Size,Small
23,variation,,Linen Apron - Tall,0,visible,,,9,10,,AP,Size,Tall
30,simple,0071,Clay Jug,1,visible,,Glazed.\\nTall.,2,12,"Pots\\, Pans, Kitchen",,,
40,variable,MT,Oven Mitt,1,visible,,,0,,Kitchen,,Colour,Red
41,variation,MT-R,Oven Mitt - Red,1,visible,,,parent,9,,MT,Colour,Red
50,simple,TR-1,Oak Tray,'-1,visible,,,7,30,Trays,,,
60,"simple, virtual",WH-1,Wire Whisk,1,hidden,,,1,6,Whisks,,,
"""
MAGENTO = """\
sku,store_view_code,product_type,categories,name,product_online,visibility,price,qty,\
configurable_variations
AP-S,,simple,,Linen Apron-S,1,Not Visible Individually,18.000000,0.0000,
AP-L,,simple,,Linen Apron-L,1,Not Visible Individually,22.500000,4.0000,
AP-T,,simple,,Linen Apron-T,2,Not Visible Individually,10.000000,9.0000,
AP,,configurable,"Default Category/Kitchen/Aprons,Default Category/Sale",Linen Apron,1,\
"Catalog, Search",,0.0000,"sku=AP-S,size=Small|sku=AP-L,size=Large|sku=AP-T,size=Tall"
0071,,simple,Default Category/Kitchen,Clay Jug,1,"Catalog, Search",12.000000,2.0000,
0071,de,simple,,Tonkrug,,,,,
MT,,simple,Default Category/Kitchen,Oven Mitt,1,Catalog,9.000000,0.0000,
TR-1,,simple,,Oak Tray,2,"Catalog, Search",30.000000,7.0000,
WH-1,,simple,,Wire Whisk,1,Not Visible Individually,6.000000,1.0000,
"""
GENERIC = """\
item_id,title,sku,size,stock,price,active
apron,Linen Apron,AP-S,Small,0,18,yes
apron,Linen Apron,AP-L,Large,4,22.5,yes
apron,Linen Apron,AP-T,Tall,9,10,no
jug,Clay Jug,0071,,2,12,yes
mitt,Oven Mitt,MT,,0,9,yes
tray,Oak Tray,TR-1,,7,30,no
whisk,Wire Whisk,WH-1,,1,6,no
"""
# Each export of the same five products, with its columns of stock, price and size.
EXPORTS = {
    "shopify": (SHOPIFY, "Variant Inventory Qty", "Variant Price", "Option1 Value"),
    "shopify_current": (SHOPIFY_CURRENT, "Inventory quantity", "Price", "Option1 value"),
    "woocommerce": (WOOCOMMERCE, "Stock", "Regular price", "Attribute 1 value(s)"),
    "magento": (MAGENTO, "qty", "price", "size"),
    "generic": (GENERIC, "stock", "price", "size"),
}


def list_titles(recommender, *where):
    return sorted(recommender.recommend(k=99, where=where)["title"])
