// Runs the Expert Advisor in the file EXPERT, on the chart in the file `bars`. Each line on stdin
// is a tick's time and bid (0 for its bar's open), or `chart SYMBOL SECONDS`, which reads the file
// and starts again with the same globals.
#include "builtins.hpp"
// Without these, an Expert Advisor that places orders does not compile.
#ifdef TRADES
#include "account.hpp"
#else
void LoadAccount() {}
void SaveAccount() {}
void TriggerLevels(bool) {}
#endif
#ifdef EMBEDS
#include "onnx.hpp"
#else
void OnDeinit(int) {}
#endif

#include EXPERT

Array<MqlRates> history;

void OpenChart() {
  history.clear();
  chart.clear();
  std::ifstream bars(Setting<string>("bars", ""));
  for (MqlRates bar; bars >> bar.time >> bar.open >> bar.high >> bar.low >> bar.close >> bar.tick_volume;)
    history.push_back(bar);
  Report({OnInit() == INIT_SUCCEEDED ? "done" : "failed"});
}

// The forming bar holds only the prices that its ticks have had. Returns whether it is new.
bool MoveChart(double price) {
  size_t before = chart.size();
  while (chart.size() < history.size() && history[chart.size()].time <= tick_time)
    chart.push_back(history[chart.size()]);
  if (chart.empty()) return false;
  MqlRates &forming = chart.back();
  if (chart.size() > before) {
    if (before) chart[before - 1] = history[before - 1];
    forming.high = forming.low = forming.open;
  }
  forming.close = bid = price ? price : forming.open;
  forming.high = std::max(forming.high, bid);
  forming.low = std::min(forming.low, bid);
  return chart.size() > before;
}

int main() {
  LoadAccount();
  OpenChart();
  for (string word; std::cin >> word;) {
    if (word == "chart") {
      std::cin >> _Symbol >> period_seconds;
      OnDeinit(0);
      OpenChart();
      continue;
    }
    double price;
    std::cin >> price;
    tick_time = stoll(word);
    TriggerLevels(MoveChart(price));
    OnTick();
    Report({"done"});
  }
  SaveAccount();
}
