"""The names that vendors and languages give to time, prices and volume."""

import re
from collections.abc import Iterable, Sequence

# For each role, tiers of names from the surest down, in the form that `plain_name` gives.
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
        "open o openprice priceopen opening openingprice eröffnung eröffnungskurs erster ouverture "
        "ouv apertura abertura otwarcie açılış откр открытие 开盘 开盘价 開盤 開盤價 始値 시가",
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

_ROLES = {
    name: (role, tier)
    for role, tiers in _NAMES.items()
    for tier, names in enumerate(tiers)
    for name in names.split()
}
# Alpha Vantage numbers its names ("1. open"), and others add a unit or a zone in brackets.
_DECORATION = re.compile(r"^\d\. |(?<=\w) ?\((?:[^\W\d]|[/ $€£¥])+\)$|[\W_]")


def plain_name(name: str) -> str:
    """Without case, spaces and punctuation: `<TICK_VOL>` is `tickvol`."""
    return _DECORATION.sub("", name.strip().lower())


def find_roles(names: Sequence[str]) -> dict[str, list[int]]:
    """For each role that some name suggests, the positions of its surest names."""
    found: dict[str, dict[int, list[int]]] = {}
    for position, name in enumerate(names):
        if known := _ROLES.get(plain_name(name)):
            role, tier = known
            found.setdefault(role, {}).setdefault(tier, []).append(position)
    return {role: tiers[min(tiers)] for role, tiers in found.items()}


def list_names(names: Iterable[str], most: int = 8) -> str:
    """For a message, such as: 'a', 'b' and 3 more."""
    quoted = [repr(name) for name in names]
    more = f" and {len(quoted) - most} more" if len(quoted) > most else ""
    return ", ".join(quoted[:most]) + more
