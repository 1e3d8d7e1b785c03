// The trainer's calls. They draw nothing, so they have no job.
#include "binding/targets.h"
#include "training/adam.h"
#include "training/ssim.h"

namespace jax_splat {
namespace {

template <class Value = float>
Value* sized(const Buffer& buffer, int64_t count) {
  if (buffer.bytes != count * int64_t{sizeof(Value)}) Call::refuse(buffer.name, "has another size");
  return reinterpret_cast<Value*>(buffer.data);
}

void adam_step(Device& device, Call& call) {
  const int64_t rows = call["is_used"].bytes, numbers = call["values"].bytes / sizeof(float);
  if (numbers == 0) return;
  if (rows == 0 || numbers % rows != 0) Call::refuse("is_used", "has other rows");
  const auto in_place = [&](std::string_view name) {
    const Buffer &given = call[name], *result = call.find(name, "new_");
    if (!result || result->data != given.data) Call::refuse(name, "is not in place");
    return sized(given, numbers);
  };
  AdamArguments a{in_place("values")};
  a.is_used = sized<bool>(call["is_used"], rows), a.step = sized<AdamStep>(call["step"], 1);
  a.rows = rows, a.columns = numbers / rows;
  if (call.find("firsts")) a.firsts = in_place("firsts"), a.seconds = in_place("seconds");
  if (call.find("gradient")) {
    a.gradient = sized(call["gradient"], numbers);
  } else {
    if (a.columns % 3 || a.columns > RestGradient::kMaxColumns)
      Call::refuse("values", "holds no harmonics");
    a.rest = {sized<Vec3>(call["d_base"], rows), sized<Vec3>(call["means"], rows),
              sized(call["camera_from_world"], 16)};
  }
  adam(device, a);
}

// For an input whose pictures each have `planes` planes.
Windows windows_of(Call& call, const Buffer& input, int planes, int margin) {
  if (input.rank < 2 || input.bytes == 0 || input.precision != Precision::kFloat32)
    Call::refuse(input.name, "holds no float32 planes");
  const int32_t rows = input.shape[input.rank - 2], columns = input.shape[input.rank - 1];
  const int32_t channels = call.attribute("channels", 1, kMaxWindowChannels);
  if (columns % channels) Call::refuse(input.name, "has other channels");
  return {input.bytes / (int64_t{sizeof(float)} * planes * rows * columns), rows, columns, channels,
          margin};
}

template <bool kIsMasked>
void compare(Device& device, Call& call) {
  const Windows w = windows_of(call, call["planes"], 2 + kIsMasked, 0);
  const int64_t pixels = w.pictures * w.input_size(), windows = w.pictures * w.output_size();
  const SsimForward<kIsMasked> forward{
      {sized(call["planes"], (2 + kIsMasked) * pixels), w.input_size()},
      sized(call["dissimilarities"], windows),
      sized(call["slopes"], 3 * windows),
      w.output_size()};
  slide_window(device, w, forward);
  if (const Buffer* gradient = call.find("gradient"))
    slide_window(device, w.transposed(),
                 SsimBackward<kIsMasked>{forward, sized(*gradient, pixels)});
}

void ssim(Device& device, Call& call) {
  call.attribute("is_masked") ? compare<true>(device, call) : compare<false>(device, call);
}

// Its backward pass is the same call with a margin.
void blur(Device& device, Call& call) {
  const Windows w = windows_of(call, call["planes"], 1, call.attribute("margin", 0, kTaps - 1));
  slide_window(device, w,
               Blur{sized(call["planes"], w.pictures * w.input_size()),
                    sized(call["blurred"], w.pictures * w.output_size()), w});
}

}  // namespace

const Target kAdam{adam_step}, kSsim{ssim}, kBlur{blur};

}  // namespace jax_splat
