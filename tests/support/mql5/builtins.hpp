// The MQL5 built-ins that the examples use, as the MQL5 reference describes them.
#include <algorithm>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <ctime>
#include <fstream>
#include <iomanip>
#include <iostream>
#include <sstream>
#include <string>
#include <vector>

using std::string;
using uchar = unsigned char;
using ulong = unsigned long;
// `long long`, so that Print can tell it from MQL5's `long`.
using datetime = long long;
template <class T> using Array = std::vector<T>;

struct MqlRates { datetime time; double open, high, low, close; long tick_volume; };
enum ENUM_TIMEFRAMES { PERIOD_CURRENT, PERIOD_MN1 };
enum ENUM_MQL_INFO_INTEGER { MQL_TESTER };
enum ENUM_INIT_RETCODE { INIT_SUCCEEDED, INIT_FAILED };
enum { FILE_READ = 1, FILE_BIN = 4, FILE_SHARE_READ = 128, FILE_COMMON = 4096 };
const int INVALID_HANDLE = -1, WHOLE_ARRAY = -1, CP_UTF8 = 65001;

// An input, or a property of the terminal, from the environment.
template <class T> T Setting(const char *name, T fallback) {
  if (const char *text = getenv(name)) {
    if constexpr (std::is_same_v<T, string>) return text;
    else std::istringstream(text) >> fallback;
  }
  return fallback;
}

template <class T> int ArraySize(const Array<T> &array) { return array.size(); }
template <class T> int ArrayResize(Array<T> &array, int size) { array.resize(size); return size; }
template <class T> T MathMin(T a, T b) { return std::min(a, b); }
template <class T> T MathMax(T a, T b) { return std::max(a, b); }

int StringLen(string text) { return text.size(); }
int StringFind(string text, string match, int start = 0) { return text.find(match, start); }
string StringSubstr(string text, int start, int length = -1) {
  return start < 0 || start >= StringLen(text) ? "" : text.substr(start, length);
}
bool StringToLower(string &text) {
  for (char &letter : text) letter = tolower(letter);
  return true;
}
int StringReplace(string &text, string find, string replacement) {
  int count = 0;
  for (size_t at = 0; (at = text.find(find, at)) != string::npos; at += replacement.size(), count++)
    text.replace(at, find.size(), replacement);
  return count;
}
int StringSplit(string text, char separator, Array<string> &parts) {
  parts.clear();
  std::istringstream stream(text.empty() ? text : text + separator);
  for (string part; getline(stream, part, separator);) parts.push_back(part);
  return parts.size();
}

// Copies the final NUL too, and never shrinks the array.
int StringToCharArray(string text, Array<char> &array, int, int, int) {
  array.resize(std::max(array.size(), text.size() + 1));
  std::copy_n(text.c_str(), text.size() + 1, array.begin());
  return text.size() + 1;
}
string CharArrayToString(const Array<char> &array, int, int, int) {
  return string(array.begin(), std::find(array.begin(), array.end(), '\0'));
}
double StringToDouble(string text) { return atof(text.c_str()); }
long StringToInteger(string text) { return atol(text.c_str()); }
string IntegerToString(long number) { return std::to_string(number); }
string DoubleToString(double value, int digits = 8) {
  return (std::ostringstream() << std::fixed << std::setprecision(digits) << value).str();
}
string FormatTime(time_t time, const char *format) {
  return (std::ostringstream() << std::put_time(gmtime(&time), format)).str();
}
string TimeToString(datetime time) { return FormatTime(time, "%Y.%m.%d %H:%M"); }
// The reference lists no form with a T, and the real function makes up a time for other text.
datetime StringToTime(string text) {
  tm fields{};
  if (!strptime(text.c_str(), "%Y-%m-%d %H:%M:%S", &fields)) abort();
  return timegm(&fields);
}

// The test hears of each event as a line of fields in hexadecimal, each after an x.
void Report(Array<string> fields) {
  for (const string &field : fields) {
    putchar('x');
    for (uchar byte : field) {
      putchar_unlocked("0123456789abcdef"[byte >> 4]);
      putchar_unlocked("0123456789abcdef"[byte & 15]);
    }
    putchar(' ');
  }
  putchar('\n');
  fflush(stdout);
}
string ReadField() {
  string hex, field;
  std::cin >> hex;
  for (size_t at = 1; at < hex.size(); at += 2) field += stoi(hex.substr(at, 2), nullptr, 16);
  return field;
}

string Shown(datetime time) { return FormatTime(time, "%Y.%m.%d %H:%M:%S"); }
template <class T> string Shown(T value) {
  return (std::ostringstream() << std::boolalpha << std::setprecision(16) << value).str();
}
template <class... T> void Print(T... values) { Report({"print", (Shown(values) + ...)}); }

string _Symbol = Setting<string>("symbol", "CHART");
int period_seconds = Setting("period_seconds", 3600);
const ENUM_TIMEFRAMES _Period = PERIOD_CURRENT;
const int _Digits = 5;
const double _Point = 1e-5;

// The bars that have opened so far. The last is still forming.
Array<MqlRates> chart;
datetime tick_time;
double bid;
int last_error;
std::ifstream open_file;

datetime TimeCurrent() { return tick_time; }
ulong GetTickCount64() { return 1000 * tick_time; }
int PeriodSeconds() { return period_seconds; }
int MQLInfoInteger(ENUM_MQL_INFO_INTEGER) { return Setting("tester", 0); }
int GetLastError() { return last_error; }
void ResetLastError() { last_error = 0; }

double MathAbs(double value) { return value < 0 ? -value : value; }
double MathFloor(double value) { return floor(value); }
double MathRound(double value) { return round(value); }
bool MathIsValidNumber(double value) { return std::isfinite(value); }
double NormalizeDouble(double value, int digits) { return round(value * pow(10, digits)) / pow(10, digits); }

datetime iTime(string, ENUM_TIMEFRAMES, int shift) {
  return shift < ArraySize(chart) ? chart.rbegin()[shift].time : 0;
}
double iHigh(string, ENUM_TIMEFRAMES, int shift) { return chart.rbegin()[shift].high; }
double iLow(string, ENUM_TIMEFRAMES, int shift) { return chart.rbegin()[shift].low; }
int iBarShift(string, ENUM_TIMEFRAMES, datetime time) {
  for (int shift = 0; shift < ArraySize(chart); shift++)
    if (chart.rbegin()[shift].time <= time) return shift;
  return -1;
}
int CopyRates(string, ENUM_TIMEFRAMES, int start, int count, Array<MqlRates> &rates) {
  int end = ArraySize(chart) - start;
  if (end < 1) return -1;
  rates.assign(chart.begin() + std::max(end - count, 0), chart.begin() + end);
  return rates.size();
}

int FileOpen(string name, int flags) {
  if (!(flags & FILE_COMMON && flags & FILE_READ && flags & FILE_BIN)) return INVALID_HANDLE;
  open_file.open(Setting<string>("common_folder", "") + "/" + name, std::ios::binary);
  return open_file ? 1 : INVALID_HANDLE;
}
unsigned FileReadArray(int, Array<char> &array) {
  array.assign(std::istreambuf_iterator<char>(open_file), {});
  return array.size();
}
void FileClose(int) { open_file.close(); }

int WebRequest(string method, string url, string headers, int, const Array<char> &data,
               Array<char> &result, string &result_headers) {
  Report({"request", method, url, headers, string(data.begin(), data.end())});
  int status = stoi(ReadField());
  result_headers = ReadField();
  string body = ReadField();
  result.assign(body.begin(), body.end());
  if (status == -1) last_error = 4014;
  if (status == 1001) last_error = 5203;
  return status;
}
