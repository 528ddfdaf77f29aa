// Runs an Expert Advisor on the chart in the file `bars`. Each line on stdin is a tick's time, or
// `chart SYMBOL SECONDS`, which reads the file and starts again with the same globals.
#include "builtins.hpp"

#include "BarlensSignals.mq5"

Array<MqlRates> history;

void OpenChart() {
  history.clear();
  chart.clear();
  std::ifstream bars(Setting<string>("bars", ""));
  for (MqlRates bar; bars >> bar.time >> bar.open >> bar.high >> bar.low >> bar.close;)
    history.push_back(bar);
  Report({OnInit() == INIT_SUCCEEDED ? "done" : "failed"});
}

int main() {
  OpenChart();
  for (string word; std::cin >> word;) {
    if (word == "chart") {
      std::cin >> _Symbol >> period_seconds;
      OpenChart();
      continue;
    }
    tick_time = stoll(word);
    while (chart.size() < history.size() && history[chart.size()].time <= tick_time)
      chart.push_back(history[chart.size()]);
    OnTick();
    Report({"done"});
  }
}
