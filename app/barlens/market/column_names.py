"""The names that vendors and languages give to time, prices and volume."""

import re
import unicodedata
from collections.abc import Iterable, Sequence

from barlens.market.table import PRICE_COLUMNS

# For each role, tiers of names from the surest down.
_NAMES: dict[str, tuple[str, ...]] = {
    "date": (
        "date tradedate tradingdate dtyyyymmdd datum fecha data tarih tanggal ngày дата "
        "日期 交易日期 日付 日付け 날짜 일자",
        "day",
    ),
    "time": (
        "time datetime timestamp opentime gmttime localtime utctime timeutc dateutc datetimeutc "
        "timegmt tradetime starttime bartime candlebegintime timeopen timeperiodstart tsevent "
        "zeit uhrzeit heure hora ora czas время 时间 時間 日時 시간",
        "unix unixtime unixtimestamp epoch timestampms timemsc ts t dt ctm",
    ),
    "open": (
        "open o openprice priceopen opening openingprice eröffnung eröffn eröffnungskurs erster "
        "ouverture ouv apertura abertura otwarcie açılış откр открытие "
        "开盘 开盘价 開盤 開盤價 始値 시가",
        "bidopen openbid bido",
        "askopen openask",
    ),
    "high": (
        "high h highprice pricehigh hoch höchstkurs haut plushaut máximo máxima massimo najwyzszy "
        "yüksek макс максимум 最高 最高价 最高價 高 高値 고가",
        "max",
        "bidhigh highbid bidh",
        "askhigh highask",
    ),
    "low": (
        "low l lowprice pricelow tief tiefstkurs bas plusbas mínimo mínima minimo najnizszy "
        "düşük мин минимум 最低 最低价 最低價 低 安値 저가",
        "min",
        "bidlow lowbid bidl",
        "asklow lowask",
    ),
    "close": (
        "close c closeprice priceclose closing closingprice closelast schluss schlusskurs clôture "
        "cierre fechamento chiusura zamkniecie kapanış закрытие 收盘 收盘价 收盤 收盤價 終値 종가",
        "bidclose closebid bidc",
        "askclose closeask",
        "last lastprice latest price settle zuletzt dernier último ultimo şimdi цена",
    ),
    "volume": (
        "volume v volumen volumi wolumen hacim объём объем 成交量 出来高 거래량",
        "tickvol tickvolume tickqty",
        "vol",
    ),
}

# Alpha Vantage numbers its names ("1. open"), and others add a unit or a zone in brackets.
_DECORATION = re.compile(r"^\d\. |(?<=\w) ?\((?:[^\W\d]|[/ $€£¥])+\)$|[\W_]")


def plain_name(name: str) -> str:
    """Without case, accents, spaces and punctuation: `<TICK_VOL>` is `tickvol`."""
    return _DECORATION.sub("", unicodedata.normalize("NFD", name.strip().lower()))


_ROLES = {
    plain_name(name): (role, tier)
    for role, tiers in _NAMES.items()
    for tier, names in enumerate(tiers)
    for name in names.split()
}


def find_roles(names: Sequence[str]) -> dict[str, list[int]]:
    """For each role that some name suggests, the positions of its surest names."""
    found: dict[str, dict[int, list[int]]] = {}
    for position, name in enumerate(names):
        if known := _ROLES.get(plain_name(name)):
            role, tier = known
            found.setdefault(role, {}).setdefault(tier, []).append(position)
    return {role: tiers[min(tiers)] for role, tiers in found.items()}


def find_price_family(names: Sequence[str]) -> dict[str, str]:
    """The names by role, if just one set of four differs only in a word: `SPY.Open`, `SPY.High`…"""
    families: dict[tuple[str, ...], list[tuple[str, str]]] = {}
    for name in names:
        words = re.split(r"[\W_]+", name)
        for place in {0, len(words) - 1}:
            rest = tuple(words[:place] + words[place + 1 :])
            families.setdefault(rest, []).append((words[place], name))
    found = []
    for members in families.values():
        roles = find_roles([word for word, _ in members])
        if all(role in roles for role in PRICE_COLUMNS):
            found.append({role: members[places[0]][1] for role, places in roles.items()})
    return found[0] if len(found) == 1 else {}


def list_names(names: Iterable[str], most: int = 8) -> str:
    """For a message, such as: 'a', 'b' and 3 more."""
    quoted = [repr(name) for name in names]
    more = f" and {len(quoted) - most} more" if len(quoted) > most else ""
    return ", ".join(quoted[:most]) + more
