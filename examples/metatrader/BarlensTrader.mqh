// Places the trade that a barlens report scores: in at the next bar's open, and out at the stop,
// the target or the close of its last bar, one at a time. The manual is docs/export.md.
// Define BARLENS_MAGIC before including this.

input group "Trading"
input double InpRiskPercent = 0.5;     // Percent of equity that a trade loses at its stop
input double InpLots = 0;              // Fixed lots (0: by risk, or the least without a stop)
input long   InpMagic = BARLENS_MAGIC; // Marks this Expert Advisor's own positions
input bool   InpAllowReal = false;     // Also trade on an account that is not a demo
input int    InpEntryMinutes = 10;     // Give up an entry this long after its bar opened
input int    InpDeviation = 10;        // Slippage to accept, in points

// What it must know after a restart is in the position and the account's deals, not in here.
class BarlensTrader
{
private:
   datetime m_bar;
   datetime m_closed_bar;
   datetime m_opened_at;
   datetime m_signal_bar;
   datetime m_enter_at;
   datetime m_close_at;
   int      m_side;  // of the entry that is waiting, or 0
   double   m_stop;
   double   m_target;
   int      m_exit_after;

   double Property(const ENUM_SYMBOL_INFO_DOUBLE name) { return SymbolInfoDouble(_Symbol, name); }
   double Quote(const int side) { return Property(side > 0 ? SYMBOL_ASK : SYMBOL_BID); }
   ENUM_ORDER_TYPE Type(const int side) { return side > 0 ? ORDER_TYPE_BUY : ORDER_TYPE_SELL; }

   bool MayTrade() { return InpAllowReal || !IsRealMoney(); }

   // Selects this symbol's first position that is ours, or that is not. Returns its ticket, or 0.
   ulong Find(const bool is_ours)
   {
      for(int i = 0; i < PositionsTotal(); i++)
      {
         ulong ticket = PositionGetTicket(i);
         if(ticket != 0 && PositionGetString(POSITION_SYMBOL) == _Symbol
            && (PositionGetInteger(POSITION_MAGIC) == InpMagic) == is_ours)
            return ticket;
      }
      return 0;
   }

   uint Send(MqlTradeRequest &request, const int side)
   {
      long fillings = SymbolInfoInteger(_Symbol, SYMBOL_FILLING_MODE);
      request.type_filling = ORDER_FILLING_RETURN;
      if((fillings & SYMBOL_FILLING_IOC) != 0)
         request.type_filling = ORDER_FILLING_IOC;
      if((fillings & SYMBOL_FILLING_FOK) != 0)
         request.type_filling = ORDER_FILLING_FOK;
      request.action = TRADE_ACTION_DEAL;
      request.symbol = _Symbol;
      request.magic = (ulong)InpMagic;
      request.type = Type(side);
      request.price = Quote(side);
      request.deviation = (ulong)InpDeviation;
      MqlTradeResult result = {};
      if(!OrderSend(request, result)
         || (result.retcode != TRADE_RETCODE_DONE && result.retcode != TRADE_RETCODE_PLACED))
         Print("barlens: The order came back with ", result.retcode, " ", result.comment);
      return result.retcode;
   }

   // Of the selected position: the bars left after this one. Under 0 when its time is up.
   int BarsLeft()
   {
      int exit_after = m_exit_after;
      string words[];
      // The comment is like "barlens 4 3600". Some brokers write over it.
      if(StringSplit(PositionGetString(POSITION_COMMENT), ' ', words) == 3 && words[0] == "barlens")
      {
         // Another timeframe's bars are not the ones to count.
         if(StringToInteger(words[2]) != PeriodSeconds())
            return INT_MAX;
         exit_after = (int)StringToInteger(words[1]);
      }
      int held = iBarShift(_Symbol, _Period, (datetime)PositionGetInteger(POSITION_TIME));
      return exit_after < 1 || held < 0 ? INT_MAX : exit_after - 1 - held;
   }

   bool IsInSession(const long first, const long last)
   {
      for(long day = first / 86400; day <= last / 86400; day++)
      {
         // 1 January 1970 was a Thursday.
         ENUM_DAY_OF_WEEK weekday = (ENUM_DAY_OF_WEEK)((day + 4) % 7);
         datetime opens, closes;
         for(uint i = 0; SymbolInfoSessionTrade(_Symbol, weekday, i, opens, closes); i++)
         {
            // Only their time of day counts, and a session may last until midnight.
            long from = day * 86400 + (long)opens % 86400;
            long until = day * 86400 + ((long)closes + 86399) % 86400;
            if(from <= last && until >= first)
               return true;
         }
      }
      return false;
   }

   // In its last second, or shortly before the market shuts for the rest of it. The next bar's
   // first tick would do, but not across a night or a weekend. Months differ in length.
   bool IsBarClosing()
   {
      long now = (long)TimeCurrent();
      long end = (long)m_bar + PeriodSeconds();
      long soon = MathMin(now + MathMin(60, PeriodSeconds() / 10), end);
      return _Period != PERIOD_MN1
             && (now >= end - 1 || (IsInSession(now, now) && !IsInSession(soon, end)));
   }

   void LeaveOnTime()
   {
      ulong ticket = Find(true);
      if(ticket == 0 || TimeCurrent() < m_close_at)
         return;
      int left = BarsLeft();
      if(left > 0 || (left == 0 && !IsBarClosing()))
         return;
      MqlTradeRequest request = {};
      request.position = ticket;
      request.volume = PositionGetDouble(POSITION_VOLUME);
      // The position may still be listed for a moment after it has been closed.
      m_close_at = TimeCurrent() + 5;
      Send(request, PositionGetInteger(POSITION_TYPE) == POSITION_TYPE_BUY ? -1 : 1);
   }

   // Either this bar's signal was traded before a restart, or it came while the last trade was on.
   bool HasDealtInThisBar()
   {
      if(!HistorySelect(m_bar, TimeCurrent() + 86400))
         return true;
      for(int i = 0; i < HistoryDealsTotal(); i++)
      {
         ulong deal = HistoryDealGetTicket(i);
         long reason = HistoryDealGetInteger(deal, DEAL_REASON);
         if(HistoryDealGetString(deal, DEAL_SYMBOL) == _Symbol
            && HistoryDealGetInteger(deal, DEAL_MAGIC) == InpMagic
            && (HistoryDealGetInteger(deal, DEAL_ENTRY) == DEAL_ENTRY_IN
                || reason == DEAL_REASON_SL || reason == DEAL_REASON_TP))
            return true;
      }
      return false;
   }

   // Outward, to the first price that touches the level: so the same bars end the trade.
   double OnTickGrid(const double level, const int outward)
   {
      double tick = MathMax(Property(SYMBOL_TRADE_TICK_SIZE), _Point);
      double price = NormalizeDouble(MathRound(level / tick) * tick, _Digits);
      if((price - level) * outward < 0)
         price = NormalizeDouble(price + outward * tick, _Digits);
      return price;
   }

   bool HasLevels() { return m_stop != 0 || m_target != 0; }

   // Why the stop and the target cannot be set, or "". A short closes at the ask.
   string LevelsFault()
   {
      double upper = MathMax(m_stop, m_target);
      double lower = MathMin(m_stop, m_target);
      double price = Quote(-m_side);
      double markup = price - Property(SYMBOL_BID);
      if(iHigh(_Symbol, _Period, 0) + markup >= upper
         || iLow(_Symbol, _Period, 0) + markup <= lower)
         return "the price has reached the stop or the target already";
      double least = _Point * (double)SymbolInfoInteger(_Symbol, SYMBOL_TRADE_STOPS_LEVEL);
      if(upper - price < least || price - lower < least || lower <= 0)
         return "the broker does not allow this stop or target";
      return "";
   }

   double LotsByRisk()
   {
      // A bar that opens near the stop must not make the position huge.
      double price = Quote(m_side);
      double distance = MathMax(MathAbs(price - m_stop), MathAbs(m_target - m_stop) / 2);
      double profit = 0;
      if(!OrderCalcProfit(Type(m_side), _Symbol, 1, price, price - m_side * distance, profit)
         || profit >= 0)
         return 0;
      return AccountInfoDouble(ACCOUNT_EQUITY) * InpRiskPercent / 100 / -profit;
   }

   // Never rounded up, so it may be under the symbol's least.
   double Lots()
   {
      double lots = InpLots;
      if(lots == 0)
         lots = HasLevels() ? LotsByRisk() : Property(SYMBOL_VOLUME_MIN);
      lots = MathMin(lots, Property(SYMBOL_VOLUME_MAX));
      if(Property(SYMBOL_VOLUME_LIMIT) > 0)
         lots = MathMin(lots, Property(SYMBOL_VOLUME_LIMIT));
      double margin = 0;
      if(OrderCalcMargin(Type(m_side), _Symbol, 1, Quote(m_side), margin) && margin > 0)
         lots = MathMin(lots, 0.9 * AccountInfoDouble(ACCOUNT_MARGIN_FREE) / margin);
      double step = Property(SYMBOL_VOLUME_STEP);
      return step > 0 ? NormalizeDouble(MathFloor(lots / step + 1e-9) * step, 8) : 0;
   }

   // Why the waiting entry must not be made, or "".
   string EntryFault(const double lots)
   {
      if(!MayTrade())
         return "this is not a demo account, and InpAllowReal is off";
      if(iTime(_Symbol, _Period, 1) != m_signal_bar
         || TimeCurrent() > m_opened_at + 60 * InpEntryMinutes)
         return "it is too long after the bar's open";
      if(AccountInfoInteger(ACCOUNT_MARGIN_MODE) != ACCOUNT_MARGIN_MODE_RETAIL_HEDGING
         && Find(false) != 0)
         return "this account would net it against another position";
      if(HasLevels() && LevelsFault() != "")
         return LevelsFault();
      if(lots <= 0 || lots < Property(SYMBOL_VOLUME_MIN))
         return "the size, risk or free margin allows less than the symbol's least volume";
      return "";
   }

   void TryToEnter()
   {
      if(m_side == 0 || TimeCurrent() < m_enter_at)
         return;
      bool is_holding = Find(true) != 0;
      if(is_holding && BarsLeft() < 0)
         return;
      if(is_holding || HasDealtInThisBar())
      {
         m_side = 0;
         return;
      }
      MqlTradeRequest request = {};
      request.volume = Lots();
      string fault = EntryFault(request.volume);
      if(fault != "")
      {
         Print("barlens: No trade for ", m_signal_bar, ": ", fault, ".");
         m_side = 0;
         return;
      }
      request.sl = m_stop;
      request.tp = m_target;
      request.comment = "barlens " + IntegerToString(m_exit_after) + " "
                        + IntegerToString(PeriodSeconds());
      uint code = Send(request, m_side);
      // Only after these is it sure that nothing was filled. After a timeout it may have been.
      if(code == TRADE_RETCODE_REQUOTE || code == TRADE_RETCODE_PRICE_CHANGED
         || code == TRADE_RETCODE_PRICE_OFF || code == TRADE_RETCODE_MARKET_CLOSED)
         m_enter_at = TimeCurrent() + 5;
      else
         m_side = 0;
   }

public:
   bool IsRealMoney()
   {
      return MQLInfoInteger(MQL_TESTER) == 0
             && AccountInfoInteger(ACCOUNT_TRADE_MODE) != ACCOUNT_TRADE_MODE_DEMO;
   }

   // Call it from OnInit. `exit_after` is for a position without its comment, and 0 if unknown.
   bool Init(const int exit_after)
   {
      m_bar = 0;
      m_close_at = 0;
      m_side = 0;
      m_exit_after = exit_after;
      if(InpMagic > 0 && InpLots >= 0 && InpRiskPercent > 0 && InpRiskPercent <= 100
         && InpEntryMinutes > 0 && InpDeviation >= 0)
         return true;
      Print("barlens: InpMagic, InpEntryMinutes and InpRiskPercent (up to 100) must be above 0, ",
            "and InpLots and InpDeviation not below it.");
      return false;
   }

   // Call it first in every OnTick, with or without a signal.
   void Manage()
   {
      datetime bar = iTime(_Symbol, _Period, 0);
      m_closed_bar = iTime(_Symbol, _Period, 1);
      // A bar's first tick can come long after its time, as a share's daily bar's does.
      if(bar != m_bar)
         m_opened_at = m_bar == m_closed_bar ? TimeCurrent() : bar;
      m_bar = bar;
      if(MayTrade())
         LeaveOnTime();
      TryToEnter();
   }

   // For the newest closed bar's signal. `side` is 1, -1 or 0, and a level is 0 for none.
   void Enter(const int side, const double stop, const double target, const int exit_after)
   {
      if(side == 0 || exit_after < 1)
         return;
      // As of Manage: a slow reply may have outlasted its bar.
      m_signal_bar = m_closed_bar;
      m_enter_at = 0;
      m_side = side;
      m_stop = OnTickGrid(stop, -side);
      m_target = OnTickGrid(target, side);
      m_exit_after = exit_after;
      TryToEnter();
   }
};
