// Runs an Expert Advisor on the chart in the file `bars`, with a tick at each time on stdin.
#include "builtins.hpp"

#include "BarlensSignals.mq5"

int main() {
  Array<MqlRates> history;
  std::ifstream bars(Setting<string>("bars", ""));
  for (MqlRates bar; bars >> bar.time >> bar.open >> bar.high >> bar.low >> bar.close;)
    history.push_back(bar);

  Report({OnInit() == INIT_SUCCEEDED ? "done" : "failed"});
  while (std::cin >> tick_time) {
    while (chart.size() < history.size() && history[chart.size()].time <= tick_time)
      chart.push_back(history[chart.size()]);
    OnTick();
    Report({"done"});
  }
}
