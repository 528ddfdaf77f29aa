// The MQL5 trading functions, on a small account that refuses what a trade server would.
// It is kept in a file, so that it outlives a restart. A lot is 100,000 units, at 1:100.
#include <climits>
#include <cstring>

enum ENUM_SYMBOL_INFO_DOUBLE { SYMBOL_BID, SYMBOL_ASK, SYMBOL_TRADE_TICK_SIZE, SYMBOL_VOLUME_MIN,
                               SYMBOL_VOLUME_MAX, SYMBOL_VOLUME_STEP, SYMBOL_VOLUME_LIMIT };
enum ENUM_SYMBOL_INFO_INTEGER { SYMBOL_FILLING_MODE, SYMBOL_TRADE_STOPS_LEVEL };
enum ENUM_ACCOUNT_INFO_INTEGER { ACCOUNT_TRADE_MODE, ACCOUNT_MARGIN_MODE };
enum ENUM_ACCOUNT_INFO_DOUBLE { ACCOUNT_EQUITY, ACCOUNT_MARGIN_FREE };
enum ENUM_POSITION_PROPERTY_INTEGER { POSITION_MAGIC, POSITION_TIME, POSITION_TYPE };
enum ENUM_POSITION_PROPERTY_DOUBLE { POSITION_VOLUME };
enum ENUM_POSITION_PROPERTY_STRING { POSITION_SYMBOL, POSITION_COMMENT };
enum ENUM_DEAL_PROPERTY_INTEGER { DEAL_MAGIC, DEAL_ENTRY, DEAL_REASON };
enum ENUM_DEAL_PROPERTY_STRING { DEAL_SYMBOL };
enum ENUM_ORDER_TYPE { ORDER_TYPE_BUY, ORDER_TYPE_SELL };
enum ENUM_ORDER_TYPE_FILLING { ORDER_FILLING_FOK, ORDER_FILLING_IOC, ORDER_FILLING_RETURN };
enum ENUM_TRADE_REQUEST_ACTIONS { TRADE_ACTION_DEAL = 1 };
enum ENUM_DAY_OF_WEEK { SUNDAY, MONDAY, TUESDAY, WEDNESDAY, THURSDAY, FRIDAY, SATURDAY };
const long SYMBOL_FILLING_FOK = 1, SYMBOL_FILLING_IOC = 2, POSITION_TYPE_BUY = 0,
           ACCOUNT_TRADE_MODE_DEMO = 0, ACCOUNT_MARGIN_MODE_RETAIL_HEDGING = 2, DEAL_ENTRY_IN = 0,
           DEAL_ENTRY_OUT = 1, DEAL_REASON_EXPERT = 3, DEAL_REASON_SL = 4, DEAL_REASON_TP = 5;
const uint TRADE_RETCODE_REQUOTE = 10004, TRADE_RETCODE_PLACED = 10008, TRADE_RETCODE_DONE = 10009,
           TRADE_RETCODE_INVALID = 10013, TRADE_RETCODE_INVALID_VOLUME = 10014,
           TRADE_RETCODE_INVALID_STOPS = 10016, TRADE_RETCODE_MARKET_CLOSED = 10018,
           TRADE_RETCODE_NO_MONEY = 10019, TRADE_RETCODE_PRICE_CHANGED = 10020,
           TRADE_RETCODE_PRICE_OFF = 10021, TRADE_RETCODE_INVALID_FILL = 10030;

struct MqlTradeRequest {
  ENUM_TRADE_REQUEST_ACTIONS action;
  ulong magic, deviation, position;
  string symbol, comment;
  double volume, price, sl, tp;
  ENUM_ORDER_TYPE type;
  ENUM_ORDER_TYPE_FILLING type_filling;
};
struct MqlTradeResult { uint retcode; string comment; };

// A position is the deal that opened it, whose ticket is its place in `deals`, from 1.
struct Deal {
  long time, magic, side, entry, reason;
  double volume, price, stop, target;
  bool is_open;
  char symbol[32], comment[32];
};
Array<Deal> deals;
Array<ulong> selected_deals;
ulong selected_position;

const double LOT = 100000, spread = Setting("spread", 0.0);

string AccountFile() { return Setting<string>("common_folder", "") + "/account"; }
void LoadAccount() {
  std::ifstream file(AccountFile(), std::ios::binary);
  for (Deal deal; file.read((char *)&deal, sizeof deal);) deals.push_back(deal);
}
void SaveAccount() {
  std::ofstream(AccountFile(), std::ios::binary).write((char *)deals.data(), deals.size() * sizeof(Deal));
}

double SymbolInfoDouble(string, ENUM_SYMBOL_INFO_DOUBLE name) {
  const double values[] = {bid, NormalizeDouble(bid + spread, _Digits), Setting("tick_size", _Point),
                           Setting("volume_min", 0.01), Setting("volume_max", 100.0),
                           Setting("volume_step", 0.01), Setting("volume_limit", 0.0)};
  return values[name];
}
long SymbolInfoInteger(string, ENUM_SYMBOL_INFO_INTEGER name) {
  return name == SYMBOL_FILLING_MODE ? Setting("fillings", SYMBOL_FILLING_IOC) : Setting("stops_level", 0);
}
// Monday to Friday, from midnight.
bool SymbolInfoSessionTrade(string, ENUM_DAY_OF_WEEK day, uint index, datetime &from, datetime &to) {
  from = 0;
  to = Setting("session_seconds", 86400);
  return index == 0 && day != SATURDAY && day != SUNDAY;
}
long AccountInfoInteger(ENUM_ACCOUNT_INFO_INTEGER name) {
  return name == ACCOUNT_TRADE_MODE ? Setting("trade_mode", ACCOUNT_TRADE_MODE_DEMO)
                                    : Setting("margin_mode", ACCOUNT_MARGIN_MODE_RETAIL_HEDGING);
}
double AccountInfoDouble(ENUM_ACCOUNT_INFO_DOUBLE) { return Setting("equity", 100000.0); }
bool OrderCalcProfit(ENUM_ORDER_TYPE type, string, double volume, double open, double close, double &profit) {
  profit = (type == ORDER_TYPE_BUY ? 1 : -1) * (close - open) * volume * LOT;
  return true;
}
bool OrderCalcMargin(ENUM_ORDER_TYPE, string, double volume, double price, double &margin) {
  margin = volume * LOT * price / 100;
  return true;
}

Array<ulong> OpenTickets() {
  Array<ulong> tickets;
  for (ulong at = 0; at < deals.size(); at++)
    if (deals[at].is_open) tickets.push_back(at + 1);
  return tickets;
}
int PositionsTotal() { return OpenTickets().size(); }
ulong PositionGetTicket(int index) { return selected_position = OpenTickets()[index]; }
long PositionGetInteger(ENUM_POSITION_PROPERTY_INTEGER name) {
  Deal &position = deals[selected_position - 1];
  return name == POSITION_MAGIC ? position.magic : name == POSITION_TIME ? position.time : position.side < 0;
}
double PositionGetDouble(ENUM_POSITION_PROPERTY_DOUBLE) { return deals[selected_position - 1].volume; }
string PositionGetString(ENUM_POSITION_PROPERTY_STRING name) {
  Deal &position = deals[selected_position - 1];
  return name == POSITION_SYMBOL ? position.symbol : Setting<string>("comment", position.comment);
}

bool HistorySelect(datetime from, datetime to) {
  selected_deals.clear();
  for (ulong at = 0; at < deals.size(); at++)
    if (deals[at].time >= from && deals[at].time <= to) selected_deals.push_back(at + 1);
  return true;
}
int HistoryDealsTotal() { return selected_deals.size(); }
ulong HistoryDealGetTicket(int index) { return selected_deals[index]; }
string HistoryDealGetString(ulong ticket, ENUM_DEAL_PROPERTY_STRING) { return deals[ticket - 1].symbol; }
long HistoryDealGetInteger(ulong ticket, ENUM_DEAL_PROPERTY_INTEGER name) {
  Deal &deal = deals[ticket - 1];
  return name == DEAL_MAGIC ? deal.magic : name == DEAL_ENTRY ? deal.entry : deal.reason;
}

double QuoteFor(long side) { return SymbolInfoDouble("", side > 0 ? SYMBOL_ASK : SYMBOL_BID); }

void Record(Deal deal) {
  deals.push_back(deal);
  const char *exit = deal.reason == DEAL_REASON_SL ? "stop" : deal.reason == DEAL_REASON_TP ? "target" : "time";
  Report({"deal", deal.is_open ? "entry" : exit, Shown(deal.time), Shown(deal.side), Shown(deal.magic),
          Shown(deal.volume), Shown(deal.price), Shown(deal.stop), Shown(deal.target)});
}
void Close(ulong ticket, double price, long reason) {
  deals[ticket - 1].is_open = false;
  Deal deal = deals[ticket - 1];
  deal.time = tick_time, deal.price = price, deal.entry = DEAL_ENTRY_OUT, deal.reason = reason;
  Record(deal);
}

// Within a bar the price passes through a level, and at an open it may have jumped it.
void TriggerLevels(bool is_jump) {
  for (ulong ticket : OpenTickets()) {
    Deal position = deals[ticket - 1];
    double price = QuoteFor(-position.side);
    if (position.stop && (price - position.stop) * position.side <= 0)
      Close(ticket, is_jump ? price : position.stop, DEAL_REASON_SL);
    else if (position.target && (price - position.target) * position.side >= 0)
      Close(ticket, is_jump ? price : position.target, DEAL_REASON_TP);
  }
}

bool IsMultiple(double value, double step) { return MathAbs(remainder(value / step, 1)) < 1e-6; }

uint Execute(const MqlTradeRequest &request) {
  auto property = [](auto name) { return SymbolInfoDouble("", name); };
  long side = request.type == ORDER_TYPE_BUY ? 1 : -1;
  if (request.action != TRADE_ACTION_DEAL || request.symbol != _Symbol || request.price != QuoteFor(side))
    return TRADE_RETCODE_INVALID;
  long fillings = SymbolInfoInteger("", SYMBOL_FILLING_MODE);
  if (fillings ? !(fillings & 1 << request.type_filling) : request.type_filling != ORDER_FILLING_RETURN)
    return TRADE_RETCODE_INVALID_FILL;
  if (request.position) {
    Deal position = deals[request.position - 1];
    if (!position.is_open || position.side == side || position.volume != request.volume)
      return TRADE_RETCODE_INVALID;
    Close(request.position, request.price, DEAL_REASON_EXPERT);
    return TRADE_RETCODE_DONE;
  }
  if (request.volume < property(SYMBOL_VOLUME_MIN) || request.volume > property(SYMBOL_VOLUME_MAX) ||
      !IsMultiple(request.volume, property(SYMBOL_VOLUME_STEP)))
    return TRADE_RETCODE_INVALID_VOLUME;
  if (request.volume * LOT * request.price / 100 > AccountInfoDouble(ACCOUNT_MARGIN_FREE))
    return TRADE_RETCODE_NO_MONEY;
  double least = std::max(_Point * SymbolInfoInteger("", SYMBOL_TRADE_STOPS_LEVEL), _Point) - 1e-12;
  for (auto [level, way] : {std::pair(request.sl, -side), std::pair(request.tp, side)})
    if (level && ((level - QuoteFor(-side)) * way < least || !IsMultiple(level, property(SYMBOL_TRADE_TICK_SIZE))))
      return TRADE_RETCODE_INVALID_STOPS;
  Deal deal{tick_time, (long)request.magic, side, DEAL_ENTRY_IN, DEAL_REASON_EXPERT,
            request.volume, request.price, request.sl, request.tp, true, {}, {}};
  request.symbol.copy(deal.symbol, 31);
  request.comment.copy(deal.comment, 31);
  Record(deal);
  return TRADE_RETCODE_DONE;
}

// The test hears of each order, and may answer with a code in place of the server.
bool OrderSend(MqlTradeRequest &request, MqlTradeResult &result) {
  Report({"order"});
  result.retcode = stoi(ReadField());
  if (!result.retcode) result.retcode = Execute(request);
  return result.retcode == TRADE_RETCODE_DONE;
}
