// The MQL5 ONNX functions. The test passes each call on to a real onnxruntime.
const ulong ONNX_NO_CONVERSION = 2, ONNX_USE_CPU_ONLY = 4;

struct vector : Array<double> {
  explicit vector(ulong size) : Array<double>(size) {}
};
struct matrix : Array<vector> {
  matrix(ulong rows, ulong columns) : Array<::vector>(rows, ::vector(columns)) {}
};

// What `#resource` embeds. It lies beside the source.
Array<uchar> Resource(string name) {
  std::ifstream file(SOURCE_FOLDER "/" + name, std::ios::binary);
  if (!file || name.size() > 63) abort();
  return Array<uchar>(std::istreambuf_iterator<char>(file), {});
}

bool Asked(Array<string> fields) {
  Report(fields);
  return ReadField() == "ok";
}
long OnnxCreateFromBuffer(const Array<uchar> &buffer, ulong flags) {
  bool is_made = flags == ONNX_USE_CPU_ONLY && Asked({"onnx_create", string(buffer.begin(), buffer.end())});
  return is_made ? 1 : INVALID_HANDLE;
}
bool OnnxRelease(long) { return Asked({"onnx_release"}); }
bool OnnxSetInputShape(long, long index, const Array<ulong> &shape) {
  return Asked({"onnx_shape", "input", Shown(index), Shown(shape[0]), Shown(shape[1])});
}
bool OnnxSetOutputShape(long, long index, const Array<ulong> &shape) {
  return Asked({"onnx_shape", "output", Shown(index), Shown(shape[0]), Shown(shape[1])});
}
template <class... T> bool OnnxRun(long, ulong, const matrix &values, T &...outputs) {
  string bytes;
  for (const vector &row : values) bytes.append((char *)row.data(), row.size() * sizeof(double));
  if (!Asked({"onnx_run", bytes, Shown(outputs.size())...})) return false;
  (ReadField().copy((char *)outputs.data(), outputs.size() * sizeof(double)), ...);
  return true;
}
