"""The column name aliases of each role, best first, without case, accents or punctuation."""

_ITEM_IDS = (
    "itemid movieid bookid filmid productid gameid songid trackid item isbn {id} sku asin artistid "
    "animeid parentasin stockcode articleid businessid appid recipeid newsid videoid contentid "
    "offerid tconst productcode itemcode productsku productnumber itemnumber handle urlhandle "
    "lineitemsku variantsku isbn13 ean bibnum bibnumber artikelnummer artikelnr artikelid "
    "produktid produktnummer produktnr idproduit idarticle codeproduit codearticle "
    "referenceproduit refproduit idproducto productoid idarticulo codigoproducto codigoarticulo "
    "reference referencia codigo"
)
_TITLES = (
    "title name movietitle booktitle itemname productname titles producttitle itemtitle prodname "
    "primarytitle moviename bookname gamename trackname titel produktname artikelname "
    "artikelbezeichnung bezeichnung titre nom nomduproduit nomproduit libelle designation titulo "
    "nombre nombredelproducto nombreproducto"
)
_ITEM_NOUNS = "movie film book product game artikel produkt produit article producto articulo libro"

DEFAULT_ALIASES = {
    "user_id": "userid user customerid customer memberid personid uid visitorid username "
    "reviewerid clientid buyerid patronid borrowerid readerid accountid steamid userpseudoid "
    "anonymousid "
    "customeremail email patron borrower kundennummer kundennr kundenid kunde benutzerid benutzer "
    "nutzerid nutzer lesernummer leser idclient codeclient numeroclient client idutilisateur "
    "utilisateur idlecteur lecteur idcliente clienteid cliente idusuario usuarioid usuario lector",
    "item_id": _ITEM_IDS.format(id="id"),
    "title": f"{_TITLES} description beschreibung descripcion {_ITEM_NOUNS} item",
    "year": "year releaseyear publicationyear originalpublicationyear yearpublished "
    "yearofpublication startyear releasedate publicationdate datepublished jahr erscheinungsjahr "
    "annee anneedepublication anneedeparution ano anio anodepublicacion",
    "genres": "genres genre categories category productcategory categoryname categorycode "
    "categoryl1 producttype producttypename listedin class subjects tags labels kategorien "
    "kategorie warengruppe categorie generos genero categorias categoria",
    "creator": "creator creators author authors director directors artist bookauthor artistname "
    "artists brand vendor manufacturer developer store autor autoren autorin verfasser marke "
    "hersteller auteur auteurs marque fabricant autores marca fabricante",
    "description": "description overview summary synopsis plot bodyhtml productdescription "
    "detaildesc abstract beschreibung resume descripcion resumen sinopsis",
    "other_titles": "othertitles originaltitle alternativetitle originaltitel titreoriginal "
    "titulooriginal",
    "group": "group groupid itemgroupid parentid parentasin parentsku workid",
    "popularity": "ownerpopularity",
    "for_sale": "forsale",
    "series": "ownerseries",
    "volume": "ownervolume",
    "rating": "rating ratings stars score userrating yourrating myrating bookrating liked like "
    "overall starrating reviewscore reviewrating isrecommended recommended votedup bewertung "
    "sterne note etoiles valoracion calificacion puntuacion estrellas",
    "event": "event eventtype eventname action actiontype behavior behaviortype behaviour "
    "feedbacktype interactiontype financialstatus ereignis aktion evenement evento accion",
    "count": "count plays playcount clicks clicked click views listens purchases quantity "
    "lineitemquantity qty listencount hours playtime playtimeforever menge anzahl quantite "
    "cantidad",
    "timestamp": "timestamp datetime date time ratedat daterated createdat unixreviewtime "
    "eventtime eventtimestamp invoicedate orderdate purchasedate transactiondate tdat "
    "checkoutdatetime loandate zeitstempel datum bestelldatum ausleihdatum horodatage "
    "datedecommande fecha fechahora fechadepedido",
    "request_id": "requestid recommendationid",
    "revenue": "revenue linetotal rowtotal",
    "unit_price": "lineitemprice unitprice price",
    "body": "body text comment review content reviewtext",
    "subreddit": "subreddit",
}
CONFIGURABLE_ROLES = tuple(DEFAULT_ALIASES)
DEFAULT_ALIASES |= {
    "other_ids": "otherids variantsku sku",
    "item_name": f"lineitemname {_TITLES.replace(' name ', ' ').replace(' nom ', ' ')}",
    "event_weight": "eventweight",
    "anonymous_id": "anonymousid userpseudoid",
    "cancelled_at": "cancelledat canceledat",
    "value": "weight eventvalue value",
    "weight": "weight boost prior",
    "letterboxd_uri": "letterboxduri",
    "title_type": "titletype",
    "shelf": "exclusiveshelf readstatus",
    "list_position": "position",
}
# In an event log `id` usually numbers the rows and `reference` the orders, so both rank low.
EVENT_ITEM_ALIASES = (
    f"{_ITEM_IDS.format(id='').partition(' reference ')[0]} {_ITEM_NOUNS} lineitemname id title "
    "movietitle booktitle itemname productname producttitle titel titre titulo reference "
    "referencia codigo"
)
