"""The columns by which a plant's table of batches is recognised, for each heat-treatment process."""

from typing import Final

from fedtwin_twins.typical_data import BatchColumn, TypicalBatches

_TEMPERATURE: Final = "temp|°|~t~|~c~|s.cakl|teplot|темпер|温度"
_TIME: Final = (
    "time|~t~|~min|~h(ours?|rs?)?~|hold|soak|zeit|dauer|tiempo|tempo~|durata|durée|temps|süre|врем|выдерж|时间|výdrž"
)
_HARDNESS: Final = "hard|härte|durez|dureté|sertlik|tvrd|тверд|硬度"
_YIELD: Final = "yield|~ys~|~rp ?0|~reh?~|^le~|streckgr|dehngr|snerv|límite el|escoamento|текуч|屈服"
_TENSILE: Final = "tensile|~u?ts~|~rm~|^lr~|zugfest|rottura|tracci|tração|çekme|прочн|抗拉"
_ELONGATION: Final = "elong|~el~|~a ?(5|50|80)~|dehnung|allung|al+ong|alarg|uzama|удлин|伸长"
_AS_QUENCHED: Final = "quench|initial|before|~vor~|gehärtet|temple|tremp|po kal|закал|淬火"


def _all_of(*words: str) -> str:
    """Return a regular expression for a header that has one word of each group, in any order."""
    return "^" + "".join(f"(?=.*({each}))" for each in words)


_HARDNESS_RESULTS: Final = (
    BatchColumn("hardness_hv", "result", "~hv|vickers", 30, 1100),
    BatchColumn("hardness_hrc", "result", "~hrc|rockwell c", 10, 72),
)
_STRENGTH_RESULTS: Final = (
    BatchColumn("yield_mpa", "result", _YIELD, 20, 3000),
    BatchColumn("tensile_mpa", "result", _TENSILE, 20, 3500),
    BatchColumn("elongation_pct", "result", _ELONGATION, 0.1, 80),
)
_SIZE: Final = BatchColumn("size_mm", "setting", "diam|~dia~|ø|size|section|thick|durchm|dicke|диам|直径", 0.5, 1500)

_TEMPERING: Final = "temper(ing|ed)?~|anlass|revenido|rinvenim|revenu|meneviş|popou[sš]t|отпуск|回火"
_OTHER_STAGE: Final = "^(?!.*(aust|quench|harden|härte|закал|淬火))"
TEMPER_TABLE: Final = TypicalBatches(
    (
        BatchColumn("quenched_hrc", "setting", _all_of(_AS_QUENCHED, "~hrc"), 15, 72),
        BatchColumn("quenched_hv", "setting", _all_of(_AS_QUENCHED, "~hv"), 150, 1100),
        *_HARDNESS_RESULTS,
        BatchColumn("temper_min", "setting", _OTHER_STAGE + _all_of(_TIME), 0.1, 60_000, required=True),
        BatchColumn("temper_c", "setting", _OTHER_STAGE + _all_of(_TEMPERATURE), 100, 780, required=True),
        _SIZE,
    ),
    _TEMPERING,
    needs_steel=True,
)

_AUSTENITISING: Final = "~aust|harden|härte|закал|淬火|奥氏体"
QUENCH_TABLE: Final = TypicalBatches(
    (
        *_HARDNESS_RESULTS,
        BatchColumn("martensite_fraction", "result", "martens|^f m$", 0, 1),
        BatchColumn("bainite_fraction", "result", "bainit|^f b$", 0, 1),
        BatchColumn("ferrite_pearlite_fraction", "result", _all_of("ferrit", "pe[ar]+lit") + "|^f fp$", 0, 1),
        BatchColumn("austenitise_c", "setting", _all_of(_AUSTENITISING, _TEMPERATURE), 720, 1250),
        BatchColumn("austenitise_min", "setting", _all_of(_AUSTENITISING, _TIME), 1, 700),
        BatchColumn("t500_s", "setting", "~t ?500~", 0.001, 1e7),
        BatchColumn("cooling_rate_k_per_s", "setting", _all_of("cool|kühl", "/ ?s~"), 1e-4, 1e4),
        _SIZE,
    ),
    "~aust|quench|abschreck|закал|淬火",
    needs_steel=True,
)

_SOLUTION: Final = "~sol|~tsol|lösung|固溶"
_AGEING: Final = "~t?ag(e|e?ing)~|auslager|envejec|invecch|старен|时效"
AGEING_TABLE: Final = TypicalBatches(
    (
        *_HARDNESS_RESULTS[:1],
        *_STRENGTH_RESULTS,
        BatchColumn("solution_c", "setting", _SOLUTION, 400, 570, required=True),
        BatchColumn("solution_h", "setting", _SOLUTION, 0.05, 100, required=True),
        BatchColumn("ageing_c", "setting", _AGEING, 90, 300, required=True),
        BatchColumn("ageing_h", "setting", _AGEING, 0.05, 89, required=True),
        BatchColumn("mass_kg", "setting", "mass|weight|gewicht|peso", 0.01, 5000, required=True),
    ),
    "a ?356|alsi7",  # The twin knows this alloy alone.
)

RECRYSTALLISATION_TABLE: Final = TypicalBatches(
    (
        BatchColumn("recrystallised_pct", "result", "re[ck]r[yi]st|^x$", 0, 105),
        BatchColumn("grain_size_um", "result", "grain|korn|grano|зерн|晶粒", 0.05, 1e4),
        BatchColumn("anneal_c", "setting", "^(?!.*homolog)" + _all_of(_TEMPERATURE), 100, 3000, required=True),
        BatchColumn("anneal_min", "setting", _TIME, 0.01, 1e6, required=True),
    ),
    "re[ck]r[yi]stalli",
)

RECIPE_TABLE: Final = TypicalBatches(
    (
        *_HARDNESS_RESULTS,
        *_STRENGTH_RESULTS,
        BatchColumn("hardness", "result", f"{_HARDNESS}|~hb", 1, 1100),
        BatchColumn("recrystallised_pct", "result", "re[ck]r[yi]stalli[sz]ed", 0, 105),
        BatchColumn("impact_j", "result", "impact|charpy|~kv~|kerbschlag|冲击", 1, 500),
        BatchColumn("grain_size_um", "result", _all_of("grain|korn", "[uμ]m"), 0.05, 1e4),
    ),
    ".",  # Any table with such a result can serve as trials.
    takes_any_column=True,
)
