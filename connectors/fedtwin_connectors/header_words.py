"""The words by which the meaning of a plant's own column is recognised, in the languages of the trade.

A word only proposes a meaning. Whoever uses it must still check that the column's values bear it out.
"""

import re
from functools import lru_cache
from typing import Final, NamedTuple

from fedtwin_connectors.event_names import comparable_name
from fedtwin_twins.plant_description import SPECIES

_NUMBER: Final = r"([ .-]*(no|nr|n[°o]?|id|num|number|nummer|numero|número|#|№)\.?)?"
# For each meaning, a regular expression of its words. A `~` stands for the edge of a word, and in Turkish a `.` stands
# for a letter that code pages confuse.
_WORDS: Final = {
    # What a column identifies.
    "heat": f"~heat{_NUMBER}$|^(key|batch|lot|chargen?|melt|cast|los|lote|lotto){_NUMBER}$|schmelz(e|en ?n)|colada"
    "|colata|coulée|corrida|wytop|tavb[ay]|^ncol$|^nplv$"
    "|^schm\\W+nr|チャージ|плавк[аи]$|炉号|炉次|熔炼号|溶番|d[öo]k[üu]m( ?no\\.?)?$",
    "grade": "grade|güte|sorte|stahlmarke|werkstoff|kalite|calidad|qualit[àéä]|nuance|gatunek|steel ?type|^steel$"
    "|^marca|марка|钢号|牌号|鋼種",
    "material": "material|alloy|stoff|malzeme|legierung|ferroleg|ferroalea|matière|материал|物料|配料|dodatek",
    "description": "descri|name|text|bezeichnung|benennung|~ad.~|наимен|名称",
    "code": "~(code|no|nr|id|number|kodu?|sap)~",
    "tag": "^(tag|signal|variable|parameter|name|item|element|type|event)( ?name)?$",
    "value": "value|^val$|wert|valor|valeur|~de.er~|result|значен",
    "unit": "^(unit|station|furnace|aggregate?|ofen|horno|forno|anlage|ocak|агрегат)$",
    "id": "^((row|record|event) ?)?id$",
    "bookkeeping": "^(s ?r? ?no|no|nr|row|index|run|trial|specimen|sample|block|source|ref\\w*|std|cent(er|re) pt)~"
    "|order|^ensaio|^versuch",
    # When in a heat.
    "start": "start|begin|~on~|~from~|~in~|arriv|inici|inizio|début|начал|开始|进站|anfang|^von$|~ba.lang|~giri.~",
    "end": "~end|ende~|^bis$|~biti.~|abstich|~stop|~off~|~to~|~out~|depart|~tap(ping)?~|~fine?~|окончан|конец|结束"
    "|出站",
    "before": "first|~ini|~iní|start|~open|arriv|entry|~in~|~i~|before|~pre~|~ein|~erst|anfang|ankunft|~vor~|entr[aé]"
    "|llegada|chegada|~antes|~prim|ingresso|début|~giri.~|~ilk~|począt|перв|~нач|приход|прибыт|поступл|~до~|进站|到站"
    "|处理前|转炉终点|~hm~|~прих|~före~|~před~",
    "after": "last|~fin|~end|exit|~out|leav|depart|after|~post~|~aus|letzt|abgang|abgabe|~nach~|salida|saída|[uú]ltim"
    "|uscita|sortie|~..k..~|~son~|końc|послед|~кон|выход|отдач|после|出站|离站|处理后|连铸"
    "|~отд~|~efter~|出鋼",
    "tap": "~tap|abstich|vaciado|spillaggio|vazamento|выпуск|出钢|出鋼",
    "duration": "duration|time~|dauer|zeit~|duraci|duraç|tiempo|tempo~|durata|durée|temps~|süre|czas|^t обработк"
    "|длительн|время|时间|时长|power o(n|ff)|delay|~(sec|mins?|minutes|мин|dk)~",
    "treatment": "duration|treatment|process time|dauer|duraci|duraç|durata|durée|süre|обработк|длительн|周期",
    "arcing": "power.?on|~p.?on~|~arc|enerjili|einschalt|под током|通电",
    # Numbers that were not measured on the steel.
    "aim": "~aim|target|soll|ziel|set ?point|objetivo|obiettivo|visée|~meta~|hedef|задан|目标"
    "|~зад~|~plan(ned)?~|~prog~|~požad|předpis|目標",
    "min": "~m[ií]n(im\\w*)?~|lower|~мин|下限|最小",
    "max": "~m[aá]x(im\\w*)?~|upper|~макс|上限|最大",
    "derived": "~per (t|min|h~)|/ ?(t|ton|т)~|specific|spez|mean|~avg|average|~p\\d\\d|~sum$|~req|total charge"
    "|^tot.*dri"
    "|reactive|blind|chemical|theor|calc[u.]|predict|recover|yield|~loss|delta|~diff|~drop|~rise|pick ?up|superheat"
    "|überhitz|~ceq|интенс|чист |количество|удельн|吨钢|收得率"
    "|原単位|/ ?(mt|tal|tls)~",
    "liquidus": "~t? ?l[ií]q(u[ií]dus)?~|likwid|likid|ликвид|液相",
    "other_place": "tundish|verteiler|paniera|artesa|промков|中包|lining|shell|spout|panel|water|wasser|off ?gas|abgas"
    "|preheat|roof|ambient",
    "price": "price|c[ou]st(?!om)|coût|preis|kosten|precio|pre[çz]|prix|fiyat|цена|стоим|价格|单价|€|\\$|~(eur|usd)~",
    "not_a_material": "electrod|elektro[dt]|électrod|электрод|电极|~tare|~tara|gross|brutto|refract"
    "|^slag( w\\w+)?\\W*\\w{1,2}\\W*$"
    "|stock|bestand|return|pour ?back",
    "other_process": "billet|bloom|~slab|tundish|crystalli[sz]er|~mou?ld|strand|casting speed|kokille|knüppel|rolling"
    "|~mpa~",
    # Amounts and readings.
    "amount": "mass|weight|~wt~|miktar|~a..rl.k|amount|qty|quantity|menge|gewicht|peso|poids|cantidad|~kg~|вес|масса"
    "|重",
    "total": "~tot(al)?~|~sum~|^scrap|gesamt|итого",
    "tons": "~(mt|tons?|tonnen)~",
    "american": "~(k?lbs?|k?scf[hm]?|short tons?)~|° ?f~|~deg ?f~|temp\\w*\\W+f~",
    "share": r"(?<!\d)(?<!\d )%|~ppm~",
    "coolant": "cool|kühl",
    "temperature_c": "temp(?!o~|s~|er(ing|ed)?~)|^[tт] ?\\d*$|^т |°|s.cakl|teplot|темпер|温度|~dip",
    "oxygen_ppm": "(o2?|oxygen).*ppm|ppm.*(o2?|oxygen)|celox|~a ?o~",
    "steel_mass_t": "steel.*(mass|weight|~wt~|~t~)|(tap|heat|melt|net) ?(weight|wt|size|mass)|tapped|tonnage"
    "|liquid (steel|metal)|production ?[(\\[]|acero|acciaio"
    "|(stahl|abstich|flüssig|schmelz(en)?)(gewicht|masse|menge)|[çc]elik a..rl|s.v. [çc]elik|tonaj"
    "|~acier|~aço|masa stali|жидкая сталь|(вес|масса) (плавки|мет|стали)|钢水.*[重量]|出[钢鋼]量",
    "heel_mass_t": "~heel|sumpf|болото|留钢",
    "electricity_kwh": "[km]wh?~|[eé]ner[gj]|power|[eé]l[eé][ck]tri|~(ee|[eé]lec?)~|strom"
    "|квт|мвт|энерги|电耗|电量|用电|電力",
    "nitrogen_nm3": "~n2~|nitrogen|stickstoff|азот~|氮气",
    "argon_nm3": "arg[oóô]n|~ar~|stir|аргон|氩",
    "oxygen_nm3": "~o2|ox[yií]g[eèê]n|sauerstoff|ossigeno|oksijen|tlen~|кислород|氧|酸素",
    "gas_nm3": "~gas|~gás|~ng~|~ch4|gaz~|~gn~|erdgas|metano|газ|燃气|天然气|ガス",
    "carbon_kg": "inj.*(carbon|coke|coal|~c~)|(carbon|coke|coal|~c~).*inj|total carbon|blaskohle|insuffl|喷碳"
    "|~enj.*karbon",
    "per_hour": "flow|rate|caudal|portata|débit|/ ?(h|min)~|~[km]w~|scf[hm]",
    "pressure_kpa": "(vacu|vaku|vac[ií]o|vuoto|вакуум|真空)",
    "ladle_heats": "(ladle|ldl|lining|refractory) ?(age|life|heats)|^nusos$|pf(annen|\\W+)reise|стойкост|包龄",
    "added": "~bulk|~mat~|addition|added|additive|zugabe|zusatz|adici|aggiunt|ajout|ilave|сыпуч|присад|расход|加入",
    "form": "~([hlm]c|bars?|ingots?|shots?|gran\\w*|metal|briq\\w*|lumps?|pellets?|cubes?|inj\\w*|barren|lingot\\w*)~",
    "count": "^#|~(type|kind|speed|count|number of|anzahl|no|nr)~",
    "analysis": "analy[sz]|chem|sample|probe|muestra|campione|хим|成分",
    "slag": "slag|schlack|escoria|scoria|laitier|c[üu]ruf|шлак|渣",
    # The classes of materials.
    "wire": "wire|draht|hilo|~filo?~|~пров|丝|线",
    "hot_metal": "hot ?metal|^hm\\W*(t|mt|qty|wt)\\W*$|roheisen fl|ghisa liquida|жидкий чугун|铁水",
    "dri": "~[hc]?dri|~hrd~|~hbi|sponge|s[üu]nger|eisenschwamm|окатыш",
    "scrap": "scrap|schrott|chatarra|rottame|ferraille|sucata|hurda|złom|pig ?iron|skull|shred|~hms|busheling|turnings"
    "|basket|bucket|~korb|~cesta|~panier|~ghisa~|~pik~|~лом|废钢|arrabio|~fonte~|屑|銑鉄|シュレッダ",
    "lime": "lime|kalk|~cal~|calce|kire[cç]|chaux|wapno|извест|石灰",
    "flux": "dolo|spar|spat~|flu[xo]r?|bauxit|cac2|synth|долом|шпат|кварц|萤石|白云石",
    "carbon": "coke|coque|carb[oóu][nr]|coal|kohl|koks|karbon|gra(ph|f)it|anth?ra[cs]|кокс|углерод|增碳|碳粉|コークス",
    "alloy": "~fe ?-?(si|mn|cr|mo|v|nb|ti|ni|b|al|p|s)(?![a-z]{3})|~(si ?-?mn|mn ?si|ca ?si|sic~)|ferro|alloy|silico"
    "|nickel|ферспл|ферро|~ф[смх]н? ?\\d|~(смн|мнс)|合金|[硅锰钒铬]",
    "aluminium": "alum[ií]n|alüm|allumin|~alu~|алюмин|铝",
}
# The more particular class comes first.
_MATERIAL_CLASSES: Final = ("wire", "hot_metal", "dri", "scrap", "lime", "flux", "carbon", "alloy", "aluminium")
_CLASS_OF_SPECIES: Final = {
    "CaO": "lime",
    "MgO": "flux",
    "CaF2": "flux",
    "Al2O3": "flux",
    "C": "carbon",
    "Al": "aluminium",
}
_NO_QUALIFIER: Final = {"pct", "wt", "ppm", "val", "percent"}
_LATIN_LOOKALIKES: Final = str.maketrans("срвнома", "cpbhoma")  # Russian logs type C and P with Cyrillic letters.
_GASES: Final = {"o2", "n2", "h2", "co2"}


class SpeciesInHeader(NamedTuple):
    """An element or oxide that a header names, and the header's other words, such as `first` or `f`."""

    species: str
    qualifier: str


@lru_cache(maxsize=1000)
def _pattern(words: str) -> re.Pattern[str]:
    return re.compile(words.replace("~", r"(?:(?<![^\W\d])|(?![^\W\d]))"))


@lru_cache(maxsize=10_000)
def _spellings(header: str) -> tuple[str, ...]:
    """Return the header in plain form, as it is written and with `TempIn` taken apart."""
    taken_apart = re.sub(r"(?<=[a-z])(?=[A-Z][a-z])|(?<=^T)(?=(in|out|ein|aus|liq|fin|ini))", " ", header)
    return tuple({comparable_name(each).replace("_", " ") for each in (header, taken_apart)})


def has_words(header: str, words: str) -> bool:
    """Return whether the header has one of these words, which are a regular expression with `~` for a word's edge."""
    return bool(words) and any(_pattern(words).search(spelling) for spelling in _spellings(header))


def header_means(header: str, *meanings: str) -> bool:
    """Return whether the header has a word, in any language, for one of these keys of `_WORDS`."""
    return any(has_words(header, _WORDS[meaning]) for meaning in meanings)


def named_material_class(name: str) -> str | None:
    """Return the class for which a material's name has a word, such as "lime" or "scrap", or None."""
    return next((each for each in _MATERIAL_CLASSES if header_means(name, each)), None)


def material_class(name: str) -> str | None:
    """Return the class that the name of a material suggests, by a word or by a formula as in `Al bar`, or None."""
    if (named := named_material_class(name)) or not (found := species_in_header(name)):
        return named
    return _CLASS_OF_SPECIES.get(found.species, "alloy" if len(found.species) == 2 else None)


@lru_cache(maxsize=10_000)
def species_in_header(header: str) -> SpeciesInHeader | None:
    """Return the one element or oxide of a header such as `C`, `F-Mn%`, `val_si` or `Al1`, or None."""
    species, qualifiers = [], []
    plain = comparable_name(header)
    if (in_latin := plain.translate(_LATIN_LOOKALIKES)).strip(" ,%") in SPECIES:
        plain = in_latin
    for word in re.findall(r"[a-z0-9]+|[^\W_a-z0-9]+", plain):
        formula = word.removeprefix("val") if word != "val" else word
        symbol = formula.rstrip("0123456789") if formula not in _GASES and len(formula) <= 3 else formula
        if formula in SPECIES:
            species.append(SPECIES[formula])
        elif symbol in SPECIES:
            species.append(SPECIES[symbol])
            qualifiers.append(formula.removeprefix(symbol))
        elif word not in _NO_QUALIFIER:
            qualifiers.append(word)
    return SpeciesInHeader(species[0], " ".join(qualifiers)) if len(species) == 1 else None
