// Written by barlens. Keep it in one folder with the ONNX file and BarlensTrader.mqh.
#property description "Trades a barlens model's signals, with no service."
#property description "By default only in the Strategy Tester and on demo accounts."

#resource $onnx_file as uchar ModelFile[]

const string   ModelName = $name;
const string   ModelSymbols = $symbols;  // with commas between them, or "" for any
const int      ModelSeconds = $spacing;
const bool     ModelIsProven = $proven;
const datetime FirstUnseenBar = $first_unseen;
const int      BarsNeeded = $bars_needed;
const int      ExitAfter = $horizon;
const bool     HasBarriers = $has_barriers;
const int      AtrPeriod = $atr_period;
const double   AtrMultiple = $atr_multiple;
// A side is the signal when it reaches its floor, and passes the other side by its lead.
const double   BuyFloor = $buy_floor;
const double   SellFloor = $sell_floor;
const double   BuyLead = $buy_lead;
const double   SellLead = $sell_lead;

const ulong InputShape[] = {$bars_needed, $columns};
const ulong ProbabilityShape[] = {1, 2};
const ulong SoftmaxShape[] = {1, $clusters};  // 0 if the file has no such output

input bool InpInSample = false;       // Also trade the bars it was trained on (looks ahead)
input bool InpAnySymbol = false;      // Run on a chart whose symbol has another name
input bool InpAllowUnproven = false;  // Risk real money even if the model is not proven

#define BARLENS_MAGIC $magic
#include "BarlensTrader.mqh"

BarlensTrader g_trader;
long          g_model = INVALID_HANDLE;
datetime      g_handled_bar = 0;
string        g_said = "";

// A reason that lasts for many bars is logged once.
bool Refuse(const string why)
{
   if(why != g_said)
      Print("barlens: ", why);
   g_said = why;
   return false;
}

string Plain(string symbol)
{
   StringToLower(symbol);
   string signs = "-_/ ";
   for(int i = 0; i < StringLen(signs); i++)
      StringReplace(symbol, StringSubstr(signs, i, 1), "");
   return symbol;
}

// Brokers add to a name, as in EURUSD.m.
bool IsModelsSymbol()
{
   string symbols[];
   int count = StringSplit(Plain(ModelSymbols), ',', symbols);
   for(int i = 0; i < count; i++)
      if(symbols[i] != "" && StringFind(Plain(_Symbol), symbols[i]) >= 0)
         return true;
   return ModelSymbols == "";
}

bool FitsChart()
{
   if(PeriodSeconds() != ModelSeconds)
      return Refuse(ModelName + " is for another timeframe: bars of "
                    + IntegerToString(ModelSeconds / 60) + " minutes.");
   if(!InpAnySymbol && !IsModelsSymbol())
      return Refuse(ModelName + " is for " + ModelSymbols + ". If " + _Symbol
                    + " is your broker's name for that, set InpAnySymbol.");
   return true;
}

bool LoadModel()
{
   // The graph is small and in doubles, so a GPU could only slow it down.
   g_model = OnnxCreateFromBuffer(ModelFile, ONNX_USE_CPU_ONLY);
   if(g_model != INVALID_HANDLE && OnnxSetInputShape(g_model, 0, InputShape)
      && OnnxSetOutputShape(g_model, 0, ProbabilityShape)
      && (SoftmaxShape[1] == 0 || OnnxSetOutputShape(g_model, 1, SoftmaxShape)))
      return true;
   return Refuse("The model cannot be loaded, error " + IntegerToString(GetLastError()) + ".");
}

// From the newest `BarsNeeded` of the bars.
bool Forecast(const MqlRates &bars[], vector &probability)
{
   matrix values(InputShape[0], InputShape[1]);
   for(int row = 0; row < BarsNeeded; row++)
   {
      MqlRates bar = bars[ArraySize(bars) - BarsNeeded + row];
      $fill_row
   }
   vector softmax(SoftmaxShape[1]);
   bool has_run = SoftmaxShape[1] == 0
                  ? OnnxRun(g_model, ONNX_NO_CONVERSION, values, probability)
                  : OnnxRun(g_model, ONNX_NO_CONVERSION, values, probability, softmax);
   if(!has_run)
      return Refuse("The model did not run, error " + IntegerToString(GetLastError()) + ".");
   if(!MathIsValidNumber(probability[0] + probability[1]))
      return Refuse("No signal: one of the model's formulas has no value on this bar.");
   return true;
}

int Side(const double buy, const double sell)
{
   if(buy - sell > BuyLead && buy >= BuyFloor)
      return 1;
   return sell - buy > SellLead && sell >= SellFloor ? -1 : 0;
}

// How far the stop and the target lie from the newest close.
double Reach(const MqlRates &bars[])
{
   double ranges = 0;
   for(int i = ArraySize(bars) - AtrPeriod; i < ArraySize(bars); i++)
      ranges += MathMax(bars[i].high, bars[i - 1].close) - MathMin(bars[i].low, bars[i - 1].close);
   return AtrMultiple * (ranges / AtrPeriod);
}

bool MayAct(const datetime bar)
{
   if(bar < FirstUnseenBar && !InpInSample)
      return Refuse("No trades before " + TimeToString(FirstUnseenBar)
                    + ": the model was trained on those bars, or on later ones.");
   if(g_trader.IsRealMoney() && !ModelIsProven && !InpAllowUnproven)
      return Refuse(ModelName + " is not proven, so real money needs InpAllowUnproven too.");
   return true;
}

int OnInit()
{
   // Globals outlive a change of chart or of inputs.
   g_handled_bar = 0;
   g_said = "";
   return FitsChart() && g_trader.Init(ExitAfter) && LoadModel() ? INIT_SUCCEEDED : INIT_FAILED;
}

void OnDeinit(const int reason)
{
   if(g_model != INVALID_HANDLE)
      OnnxRelease(g_model);
   g_model = INVALID_HANDLE;
}

void OnTick()
{
   g_trader.Manage();
   datetime newest = iTime(_Symbol, _Period, 1);
   if(newest <= g_handled_bar || !MayAct(newest))
      return;
   // Position 0 is the bar that is still forming.
   MqlRates bars[];
   int count = MathMax(BarsNeeded, HasBarriers ? AtrPeriod + 1 : 1);
   if(CopyRates(_Symbol, _Period, 1, count, bars) != count)
   {
      Refuse("Waiting until the chart has " + IntegerToString(count) + " closed bars.");
      return;
   }
   g_handled_bar = newest;
   vector probability(2);
   if(!Forecast(bars, probability))
      return;
   g_said = "";
   int side = Side(probability[0], probability[1]);
   double close = bars[count - 1].close;
   if(HasBarriers)
      g_trader.Enter(side, close - side * Reach(bars), close + side * Reach(bars), ExitAfter);
   else
      g_trader.Enter(side, 0, 0, ExitAfter);
}
