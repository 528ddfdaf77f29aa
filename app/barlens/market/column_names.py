"""The names that vendors and languages give to time, prices, volume and the parts of a trade."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from functools import lru_cache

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
    "symbol": (
        "symbol ticker instrument pair tscode instid productid sym tic тикер символ 股票代码 代码",
        "code item",
    ),
    # These may as well be features, so they count only beside prices, and where the cells agree.
    "name": ("name asset market contract",),
    "start": ("start begin from intervalbegin opentimestamp ticks id",),
    "closed": (
        "complete completed iscomplete confirm confirmed isconfirmed closed isclosed barclosed "
        "candleclosed klineclosed final isfinal finished isfinished",
    ),
    "forming": ("forming isforming incomplete partial ispartial",),
    "close_time": ("closetime",),
}

# In a list of trades, patterns from the surest down. A name may end in its currency.
_AT = "(time|date|datetime|timestamp|at|ts)(utc)?"
_PROFIT = "(profit|pnl|pl|pandl|profitloss|gain)"
_TRADE_NAMES = {
    "entry_time": (f"(entry|enter|open|opening|opened){_AT}",),
    "exit_time": (f"(exit|close|closing|closed){_AT}",),
    "side": (
        "(trade|order|position)?(side|type|direction|dir|action)|buysell|longshort|marketpos|position",
    ),
    "is_short": ("isshort",),
    "is_open": ("isopen",),
    "size": ("(position|trade|signed)?(size|qty|quantity)|volume|lots?|contracts|units|shares",),
    "profit": (
        f"(close)?profitabs|(net|reali[sz]ed){_PROFIT}(?!pct)([a-z]{{3,4}})?",
        f"(trade|closed)?{_PROFIT}(?!pct)([a-z]{{3,4}})?",
        f"(net)?{_PROFIT}(pct|ratio|percent)|returnpct",
    ),
    "entry_price": ("(entry|open)(price|rate)", "price([a-z]{3,4})?|entry"),
    "swap": ("swaps?",),
    "commission": ("commissions?|fees?|taxes",),
    "number": ("trade(number|no|id)?", "order", "ticket"),
    "signal": ("signal",),
    "tester": ("entrybar|openrate|stakeamount",),
    "remark": (
        "(exit|close)(price|rate)|exit|price|sl|tp|stoploss|takeprofit|balance|equity|magic(number)?|"
        "pips|points|id|deal|ticket|order|position(id)?|duration|mae|mfe|returnpct|amount|"
        f"(cum|cumulative|gross|net)?{_PROFIT}(pct|ratio|percent)?",
    ),
}
_TRADE_PATTERNS = {role: list(map(re.compile, tiers)) for role, tiers in _TRADE_NAMES.items()}

# Alpha Vantage numbers its names ("1. open"), and others add a unit or a zone in brackets.
_DECORATION = re.compile(r"^\d\. |(?<=\w) ?\((?:[^\W\d]|[/ $€£¥])+\)$|[\W_]")
_ROLE_FIRST = re.compile(r"(?P<role>[^\W_]+)(?:[^\w^]|_)+(?P<shared>.{1,60})")
_ROLE_LAST = re.compile(r"(?P<shared>.{1,60}?)[\W_]+(?P<role>[^\W_]+)")


@lru_cache(maxsize=4096)
def _plain_short_name(name: str) -> str:
    return _DECORATION.sub("", unicodedata.normalize("NFD", name.strip().lower()))


def plain_name(name: str) -> str:
    """Without case, accents, spaces and punctuation: `<TICK_VOL>` is `tickvol`."""
    return _plain_short_name(name[:100])


_ROLES = {
    plain_name(name): (role, tier)
    for role, tiers in _NAMES.items()
    for tier, names in enumerate(tiers)
    for name in names.split()
}


def find_roles(names: Sequence[str]) -> dict[str, list[int]]:
    """For each role that some name suggests, the positions of its surest names."""
    found: dict[str, dict[int, list[int]]] = {}
    all_names = set(names)
    for position, name in enumerate(names):
        if known := _ROLES.get(plain_name(name)):
            role, tier = known
            # In Binance's streams `l` is the low, and `L` is something else.
            is_twin = len(name) == 1 and name.isupper() and name.lower() in all_names
            found.setdefault(role, {}).setdefault(2 * tier + is_twin, []).append(position)
    return {role: tiers[min(tiers)] for role, tiers in found.items()}


def find_trade_roles(names: Sequence[str]) -> dict[str, list[int]]:
    """As `find_roles`, for a list of trades. Nothing, unless some name is a profit's."""
    plain = [plain_name(name.replace("%", "pct")) for name in names]
    if not any(pattern.fullmatch(name) for pattern in _TRADE_PATTERNS["profit"] for name in plain):
        return {}
    found = {}
    for role, tiers in _TRADE_PATTERNS.items():
        matches = ([n for n, name in enumerate(plain) if tier.fullmatch(name)] for tier in tiers)
        if places := next(filter(None, matches), None):
            found[role] = places
    return found


def find_price_families(names: Sequence[str]) -> dict[str, dict[str, str]]:
    """By the word that four prices share, as `SPY.Open` and `SPY.High` do: the names by role."""
    families: dict[str, list[tuple[str, str]]] = {}
    for name in names:
        # pandas writes a name of two levels as ('Close', 'SPY').
        bare = name.strip("(')")
        for parts in (_ROLE_FIRST.fullmatch(bare), _ROLE_LAST.fullmatch(bare)):
            if parts:
                families.setdefault(parts["shared"], []).append((parts["role"], name))
    found = {}
    for shared, members in families.items():
        roles = find_roles([word for word, _ in members])
        if all(role in roles for role in PRICE_COLUMNS):
            known = (role for role in (*PRICE_COLUMNS, "volume") if role in roles)
            found[shared] = {role: members[roles[role][0]][1] for role in known}
    return found


def list_names(names: Iterable[str], most: int = 8) -> str:
    """For a message, such as: 'a', 'b' and 3 more."""
    quoted = [repr(name) for name in names]
    more = f" and {len(quoted) - most} more" if len(quoted) > most else ""
    return ", ".join(quoted[:most]) + more
