// barlens signals for an Expert Advisor: live from the service, or replayed from a file.
// The manual is docs/metatrader.md.

struct BarlensSignal
{
   datetime time;         // when the bar opened
   datetime usable_from;  // when it closed
   double   close;        // its close, as the service has it
   double   buy;          // probability
   double   sell;         // probability
   int      side;         // 1 buy, -1 sell, 0 none
   bool     unfamiliar;   // the bar is unlike those that the model was trained on
   bool     proven;       // the model's held-out trades clearly made money after costs
   double   stop;         // a price, or 0 for none
   double   target;       // a price, or 0 for none
   int      exit_after;   // bars to hold at most, or 0 without a signal
   string   doubt;        // why the service withheld this bar's signal, or ""
   string   alarms;       // a watch's standing alarms, with spaces between them, or ""
};

// Reads the CSV of /probability and of /jobs/{id}/signals, finding each column by its name.
class BarlensCsv
{
private:
   string m_lines[];
   string m_names[];
   string m_cells[];

   // The extra cell keeps the count right whether or not StringSplit drops an empty last one.
   int Split(const int line, string &cells[])
   {
      return StringSplit(m_lines[line] + ",.", ',', cells);
   }

   string Cell(const string name)
   {
      for(int i = 0; i < ArraySize(m_names); i++)
         if(m_names[i] == name)
            return m_cells[i];
      return "";
   }

   // 0 unless the cell is like 2024-01-02T03:00:00. StringToTime makes a time of any text.
   datetime TimeCell(const string name)
   {
      string text = Cell(name);
      if(StringLen(text) != 19 || StringReplace(text, "T", " ") != 1)
         return 0;
      return StringToTime(text);
   }

public:
   // Returns the number of rows.
   int Open(const char &bytes[])
   {
      string text = CharArrayToString(bytes, 0, WHOLE_ARRAY, CP_UTF8);
      StringReplace(text, "\r", "");
      int lines = StringSplit(text, '\n', m_lines);
      while(lines > 0 && StringLen(m_lines[lines - 1]) == 0)
         lines--;
      if(lines < 2)
         return 0;
      Split(0, m_names);
      return lines - 1;
   }

   bool Read(const int row, BarlensSignal &signal)
   {
      if(Split(row + 1, m_cells) != ArraySize(m_names))
         return false;
      string side = Cell("signal");
      signal.time = TimeCell("time");
      signal.usable_from = TimeCell("usable_from");
      signal.close = StringToDouble(Cell("close"));
      signal.buy = StringToDouble(Cell("buy"));
      signal.sell = StringToDouble(Cell("sell"));
      signal.side = side == "buy" ? 1 : (side == "sell" ? -1 : 0);
      signal.unfamiliar = Cell("unfamiliar") == "true";
      signal.proven = Cell("proven") == "true";
      signal.stop = StringToDouble(Cell("stop"));
      signal.target = StringToDouble(Cell("target"));
      signal.exit_after = (int)StringToInteger(Cell("exit_after"));
      signal.doubt = Cell("doubt");
      signal.alarms = Cell("alarms");
      return signal.time > 0 && signal.usable_from > signal.time
             && (signal.side != 0 || side == "none");
   }

   // Both are of the row last read.
   string Watch() { return Cell("watch"); }
   bool IsInSample() { return Cell("in_sample") == "true"; }
};

// Sends the chart's closed bars to /probability, or appends them to a watched dataset.
class BarlensLive
{
private:
   string m_url;
   string m_headers;
   string m_fields;
   string m_path;
   string m_watch;
   int    m_bars;
   int    m_pause_seconds;
   ulong  m_retry_at_ms;

   string Quoted(string text)
   {
      StringReplace(text, "\\", "\\\\");
      StringReplace(text, "\"", "\\\"");
      return "\"" + text + "\"";
   }

   // For a URL. Brokers' symbols hold signs such as # and +.
   string Escaped(const string text)
   {
      char bytes[];
      int count = StringToCharArray(text, bytes, 0, WHOLE_ARRAY, CP_UTF8) - 1;
      string digits = "0123456789ABCDEF";
      string escaped = "";
      for(int i = 0; i < count; i++)
         escaped += "%" + StringSubstr(digits, (bytes[i] >> 4) & 15, 1)
                    + StringSubstr(digits, bytes[i] & 15, 1);
      return escaped;
   }

   string Price(const double price) { return "," + DoubleToString(price, _Digits); }

   string Body(const MqlRates &bars[])
   {
      string body = "[";
      for(int i = 0; i < ArraySize(bars); i++)
      {
         body += (i == 0 ? "[" : ",[") + Quoted(TimeToString(bars[i].time));
         body += Price(bars[i].open) + Price(bars[i].high) + Price(bars[i].low);
         body += Price(bars[i].close) + "," + IntegerToString(bars[i].tick_volume) + "]";
      }
      return m_watch != "" ? body + "]" : "{" + m_fields + ",\"bars\":" + body + "]}";
   }

   string Header(string headers, const string lower_case_name)
   {
      StringToLower(headers);
      string label = "\n" + lower_case_name + ": ";
      int start = StringFind(headers, label);
      if(start < 0)
         return "";
      start += StringLen(label);
      int end = StringFind(headers + "\r", "\r", start);
      return StringSubstr(headers, start, end - start);
   }

   // The pause doubles from 2 seconds to a minute, unless the service asks for a longer one.
   bool Fail(const string why, const int asked_seconds = 0)
   {
      m_pause_seconds = MathMin(MathMax(2 * m_pause_seconds, 2), 60);
      int seconds = MathMax(m_pause_seconds, asked_seconds);
      m_retry_at_ms = GetTickCount64() + 1000 * (ulong)seconds;
      Print("barlens: ", why, " Trying again in ", seconds, " s.");
      return false;
   }

public:
   // The key and the symbol may be empty. A threshold of 0 leaves it to the model.
   void Init(const string url, const string key, const string model, const string symbol,
             const double threshold, const int bars)
   {
      m_url = url;
      if(StringSubstr(url, StringLen(url) - 1) == "/")
         m_url = StringSubstr(url, 0, StringLen(url) - 1);
      m_headers = "Content-Type: application/json\r\n";
      if(StringLen(key) > 0)
         m_headers += "X-API-Key: " + key + "\r\n";
      m_fields = "\"model\":" + Quoted(model);
      if(threshold != 0)
         m_fields += ",\"threshold\":" + DoubleToString(threshold);
      if(StringLen(symbol) > 0)
         m_fields += ",\"symbol\":" + Quoted(symbol);
      m_path = "/probability?format=csv";
      m_watch = "";
      m_bars = bars;
      m_pause_seconds = 0;
      m_retry_at_ms = 0;
   }

   // After Init. The watch then answers, with its own model, and the key must be the full one.
   // Every call sends all the bars, which fills any hole that an outage has left.
   void Feed(const string dataset, const string watch, const string symbol)
   {
      m_path = "/datasets/" + Escaped(dataset) + "/rows?format=csv";
      if(StringLen(symbol) > 0)
         m_path += "&symbol=" + Escaped(symbol);
      m_watch = watch;
   }

   // The signal of the newest closed bar. On false, call again on the next tick.
   bool Get(BarlensSignal &signal)
   {
      if(GetTickCount64() < m_retry_at_ms)
         return false;
      MqlRates bars[];
      // Position 0 is the bar that is still forming.
      if(CopyRates(_Symbol, _Period, 1, m_bars, bars) < 1)
         return Fail("The chart's history is not loaded.");

      char request[];
      char reply[];
      string headers;
      int copied = StringToCharArray(Body(bars), request, 0, WHOLE_ARRAY, CP_UTF8);
      ArrayResize(request, copied - 1);  // without the final NUL
      ResetLastError();
      int status = WebRequest("POST", m_url + m_path, m_headers, 5000, request, reply, headers);
      // The reference promises -1, but users report codes such as 1001 for a failed connection.
      if(status < 100 || status > 599)
         return Fail("No reply, error " + IntegerToString(GetLastError()) + ". Start the service, "
                     + "and allow " + m_url + " in Tools > Options > Expert Advisors.");
      if(status != 200)
         return Fail("HTTP " + IntegerToString(status) + " " + Header(headers, "x-error-code")
                     + " " + CharArrayToString(reply, 0, WHOLE_ARRAY, CP_UTF8),
                     (int)StringToInteger(Header(headers, "retry-after")));

      BarlensCsv csv;
      int rows = csv.Open(reply);
      bool is_found = false;
      for(int row = 0; row < rows && !is_found; row++)
         is_found = csv.Read(row, signal) && csv.Watch() == m_watch;
      if(!is_found && m_watch != "")
         return Fail("The dataset has no watch " + m_watch + ". Start it with PUT /watches/"
                     + m_watch + ".");
      if(!is_found || signal.time != bars[ArraySize(bars) - 1].time)
         return Fail("The reply is not a signal for the newest closed bar.");
      m_pause_seconds = 0;
      return true;
   }
};

// Gives a downloaded file's signals at the ticks at which BarlensLive would have given them.
class BarlensReplay
{
private:
   BarlensSignal m_signals[];
   int           m_count;
   int           m_next;
   int           m_compared;
   double        m_misfit;
   double        m_movement;

   bool Fail(const string why)
   {
      Print("barlens: ", why);
      m_count = 0;
      return false;
   }

   // Two brokers' closes differ by far less than a bar moves. Another clock or market does not.
   bool FitsChart(const BarlensSignal &signal)
   {
      MqlRates bars[];
      if(signal.close == 0 || CopyRates(_Symbol, _Period, 1, 2, bars) < 2)
         return true;
      m_compared++;
      m_misfit += MathAbs(signal.close - bars[1].close);
      m_movement += MathAbs(bars[1].close - bars[0].close);
      return m_compared < 10 || m_misfit <= m_movement / 2;
   }

public:
   // `name` is in the terminals' Common\Files folder, which local tester agents can read.
   // `shift_minutes` is added to the file's times to give the broker's.
   bool Load(const string name, const int shift_minutes, const bool with_in_sample)
   {
      m_count = 0;
      m_next = 0;
      m_compared = 0;
      m_misfit = 0;
      m_movement = 0;
      int file = FileOpen(name, FILE_READ | FILE_BIN | FILE_SHARE_READ | FILE_COMMON);
      if(file == INVALID_HANDLE)
         return Fail("Cannot open " + name + " in the Common\\Files folder.");
      char bytes[];
      FileReadArray(file, bytes);
      FileClose(file);

      BarlensCsv csv;
      int rows = csv.Open(bytes);
      ArrayResize(m_signals, rows);
      bool has_chart_period = false;
      for(int row = 0; row < rows; row++)
      {
         BarlensSignal signal;
         if(!csv.Read(row, signal))
            return Fail("Line " + IntegerToString(row + 2) + " of " + name + " is not a signal.");
         if(signal.usable_from == signal.time + PeriodSeconds())
            has_chart_period = true;
         signal.time += 60 * shift_minutes;
         signal.usable_from += 60 * shift_minutes;
         m_signals[m_count] = signal;
         m_count++;
         // The rows before it go too: their future is what the model was trained on.
         if(csv.IsInSample() && !with_in_sample)
            m_count = 0;
      }
      if(m_count == 0)
         return Fail(name + " has no signals after the model's training period.");
      if(!has_chart_period)
         return Fail(name + " is for another timeframe than this chart's.");
      Print("barlens: replaying ", m_count, " of ", rows, " rows, from ", m_signals[0].time);
      return true;
   }

   // The signal of the newest closed bar, once it is usable. An older row is never given.
   bool Get(BarlensSignal &signal)
   {
      datetime bar = iTime(_Symbol, _Period, 1);
      while(m_next < m_count && m_signals[m_next].time < bar)
         m_next++;
      if(m_next >= m_count || m_signals[m_next].time != bar)
         return false;
      if(TimeCurrent() < m_signals[m_next].usable_from)
         return false;
      signal = m_signals[m_next];
      if(!FitsChart(signal))
         return Fail("The replay has stopped: its closes are not the chart's. Check the symbol, or set the shift.");
      return true;
   }
};
