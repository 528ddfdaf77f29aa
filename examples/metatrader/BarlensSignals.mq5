#property description "Shows barlens' signal for each closed bar. As shipped, places no orders."
#property description "Allow the service's URL in Tools > Options > Expert Advisors."

// To place the trades that the report scored, take the slashes off the next line.
//#define BARLENS_TRADE

#include "Barlens.mqh"

input int    InpMaxAgeMinutes = 0;     // Drop a signal this long after its bar closed (0: keep)

input group "Live"
input string InpUrl = "http://127.0.0.1:8000";  // Service
input string InpKey = "";              // Read key, if the service has keys
input string InpModel = "eurusd";      // Model, as name or name@version
input string InpSymbol = "";           // Symbol that the model must be for (optional)
input double InpThreshold = 0;         // Probability that makes a signal (0: the model's own)
input bool   InpAllowUnproven = false; // Act even if the model is not proven
input int    InpBars = 700;            // Closed bars to send

input group "Watch, in place of the model and threshold"
input string InpDataset = "";          // Dataset to append the bars to (needs the full key)
input string InpWatch = "";            // Watch on that dataset, which answers

input group "Strategy Tester"
input string InpFile = "signals.csv";  // Signals file in the common Files folder
input int    InpShiftMinutes = 0;      // Broker's clock minus the file's, in minutes
input bool   InpInSample = false;      // Also replay training bars (looks ahead)

#ifdef BARLENS_TRADE
#define BARLENS_MAGIC 520731
#include "BarlensTrader.mqh"
BarlensTrader g_trader;
#endif

BarlensLive   g_live;
BarlensReplay g_replay;
datetime      g_handled_bar = 0;
string        g_chart = "";

void Show(const string heading, const BarlensSignal &signal)
{
   string side = signal.side > 0 ? "buy" : (signal.side < 0 ? "sell" : "none");
   Print(heading, "signal=", side, " buy=", signal.buy, " sell=", signal.sell,
         " unfamiliar=", signal.unfamiliar, " proven=", signal.proven,
         " stop=", signal.stop, " target=", signal.target, " exit_after=", signal.exit_after,
         " doubt=", signal.doubt, " bar=", signal.time);
}

// Called at most once a bar. Your own trading goes here.
void OnSignal(const BarlensSignal &signal)
{
   Show("", signal);
#ifdef BARLENS_TRADE
   g_trader.Enter(signal.side, signal.stop, signal.target, signal.exit_after);
#endif
}

bool IsInTester() { return MQLInfoInteger(MQL_TESTER) != 0; }

int OnInit()
{
   // Globals outlive a change of chart or of inputs. Only another chart has other bars.
   string chart_now = _Symbol + " " + IntegerToString(PeriodSeconds());
   if(chart_now != g_chart)
      g_handled_bar = 0;
   g_chart = chart_now;
#ifdef BARLENS_TRADE
   if(!g_trader.Init(0))
      return INIT_FAILED;
#endif

   // The Strategy Tester does not allow WebRequest.
   if(IsInTester())
      return g_replay.Load(InpFile, InpShiftMinutes, InpInSample) ? INIT_SUCCEEDED : INIT_FAILED;
   g_live.Init(InpUrl, InpKey, InpModel, InpSymbol, InpThreshold, InpBars);
   if((InpDataset == "") != (InpWatch == "") || (InpWatch != "" && InpThreshold != 0))
   {
      Print("barlens: A watch needs InpDataset and InpWatch, and takes no InpThreshold.");
      return INIT_FAILED;
   }
   if(InpWatch != "")
      g_live.Feed(InpDataset, InpWatch, InpSymbol);
   return INIT_SUCCEEDED;
}

void OnTick()
{
#ifdef BARLENS_TRADE
   g_trader.Manage();
#endif
   if(iTime(_Symbol, _Period, 1) <= g_handled_bar)
      return;
   BarlensSignal signal;
   if(!(IsInTester() ? g_replay.Get(signal) : g_live.Get(signal)))
      return;
   g_handled_bar = signal.time;
   if(signal.alarms != "")
      Print("barlens: The watch has alarms: ", signal.alarms);
   if(InpMaxAgeMinutes != 0 && TimeCurrent() > signal.usable_from + 60 * InpMaxAgeMinutes)
      return;
   // The tester risks nothing, and is one way to find out what a model is worth.
   if(signal.proven || InpAllowUnproven || IsInTester())
      OnSignal(signal);
   else
      Show("barlens: Not proven, so not acting without InpAllowUnproven: ", signal);
}
