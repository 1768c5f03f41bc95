#include "converter/import/pt2/archive.h"

#include "base/arithmetic.h"
#include "base/shape_limits.h"
#include "converter/core/error.h"
#include "converter/core/json.h"

namespace pteron::converter::pt2 {
namespace {

constexpr size_t kMostMembers = 1 << 18;
// The members that are read may total this much, plus this many times the archive's size.
constexpr uint64_t kFreeBytes = 256 << 20;
constexpr uint64_t kMostInflation = 16;
constexpr uint64_t kLongestWord = 64;

constexpr std::string_view kSave = "torch.export.save(torch.export.export(model, inputs), path)";

template <typename Read>
auto InMember(std::string_view member, Read read) {
  decltype(read()) result;
  Check(At("member " + Quoted(member), Catch([&] { result = read(); })));
  return result;
}

[[noreturn]] void RefuseOld() {
  Refuse("it is from PyTorch 2.8 or older, whose weights are pickled, and Pteron never unpickles; ",
         "export the model again with PyTorch 2.9 or later");
}

[[noreturn]] void RefusePickled(std::string_view kind) {
  Refuse("it is ", kind, ", which is pickled, and Pteron never unpickles; load the model in ",
         "PyTorch, and write it with ", kSave);
}

ZipArchive OpenZip(const SharedBytes& file) {
  if (IsPickle(file.bytes)) RefusePickled("an old checkpoint, or another object of Python's");
  return Check(ZipArchive::Open(file));
}

ConstantPtr ElementsOf(const TensorMeta& meta, const SharedBytes& storage) {
  const DType dtype = RealPartOf(meta.dtype);
  const int64_t parts = IsComplex(meta.dtype) ? 2 : 1;
  const auto available = static_cast<int64_t>(storage.bytes.size() / ElementSize(meta.dtype));
  std::vector<int64_t> sizes;
  for (const Size& size : meta.sizes) sizes.push_back(size.example);
  if (parts == 2) sizes.push_back(2);
  Check(CheckShapeLimits(dtype, sizes));
  Shape shape(sizes);
  if (shape.element_count() == 0) return OwnedConstant(dtype, shape, {});

  PTERON_EXPECT(available > 0, "it has no data; a model on the meta device has no weights to save");
  Shape strides = shape.Strides();
  int64_t last = meta.offset.example;
  bool fits = last >= 0 && last < available;
  for (int axis = 0; fits && axis < std::ssize(meta.sizes); ++axis) {
    const int64_t stride = shape[axis] == 1 ? 0 : meta.strides[axis].example;
    if (stride == 0) shape[axis] = 1;
    fits = stride == 0 || (stride > 0 && shape[axis] - 1 <= (available - 1 - last) / stride);
    if (!fits) break;
    last += (shape[axis] - 1) * stride;
    strides[axis] = stride == 0 ? 1 : stride * parts;
  }
  PTERON_EXPECT(fits, "its shape ", sizes, ", strides and offset do not fit its ",
                Counted(storage.bytes.size(), "byte"));
  if (shape.element_count() > available * parts)
    Refuse("its elements overlap; call contiguous() on it before the export");
  return std::make_shared<StoredConstant>(
      StoredConstant(dtype, {available * parts},
                     storage.Share(storage.bytes.first(available * ElementSize(meta.dtype)))),
      shape, strides, meta.offset.example * parts);
}

}  // namespace

bool IsPickle(Bytes file) {
  return file.size() > 2 && file[0] == std::byte{0x80} && file[1] >= std::byte{2} &&
         file[1] <= std::byte{5};
}

Archive::Archive(const SharedBytes& file)
    : zip_(OpenZip(file)), room_(kFreeBytes + kMostInflation * file.bytes.size()) {
  const std::vector<std::string>& names = zip_.names();
  if (names.size() > kMostMembers)
    Refuse("it has ", names.size(), " members, above the limit of ", kMostMembers);
  constexpr std::string_view kMark = "archive_format";
  const auto mark = std::ranges::find_if(names, [&](const std::string& name) {
    return name == kMark || name.ends_with(Text("/", kMark));
  });
  if (mark == names.end()) {
    const auto has = [&](std::string_view end) {
      return std::ranges::any_of(names, [&](const std::string& x) { return x.ends_with(end); });
    };
    if (has("serialized_exported_program.json")) RefuseOld();
    if (has("data.pkl"))
      RefusePickled(has("constants.pkl") ? "a TorchScript file" : "a checkpoint of torch.save");
    Fail("it is a zip archive", has(".npy") ? " of NumPy arrays" : "",
         ", but not one of torch.export.save: it has no member ", Quoted(kMark));
  }
  const std::string_view folder = std::string_view(*mark).substr(0, mark->size() - kMark.size());
  for (size_t i = 0; i < names.size(); ++i) {
    if (!names[i].starts_with(folder)) continue;
    PTERON_EXPECT(members_.try_emplace(names[i].substr(folder.size()), i).second,
                  "it has the member ", Quoted(names[i]), " twice");
  }
  const std::string format = ReadWord(std::string(kMark));
  PTERON_EXPECT(format == "pt2", "its archive_format is ", Quoted(format), ", not 'pt2'");
  if (const std::string version = ReadWord("archive_version"); version != "0")
    Refuse("its archive_version is ", Quoted(version), ", and Pteron reads version 0");
  if (Has("byteorder") && ReadWord("byteorder") != "little")
    Refuse("its byte order is ", Quoted(ReadWord("byteorder")), ", and must be little");

  const std::string model = FindModel();
  if (Has(Text("data/weights/", model, ".pt"))) RefuseOld();
  const std::string member = Text("models/", model, ".json");
  const SharedBytes json = Read(member, kLargestJson);
  program_ = InMember(member, [&] { return ParseProgram(AsText(json.bytes)); });
  ReadPayloads("data/weights/", model + "_weights_config.json");
  ReadPayloads("data/constants/", model + "_constants_config.json");
}

std::string Archive::FindModel() const {
  constexpr std::string_view kStart = "models/";
  constexpr std::string_view kEnd = ".json";
  std::vector<std::string> models;
  for (const auto& [name, index] : members_) {
    if (name.starts_with(kStart) && name.ends_with(kEnd))
      models.push_back(name.substr(kStart.size(), name.size() - kStart.size() - kEnd.size()));
  }
  PTERON_EXPECT(!models.empty(), "it holds no exported program, as a package of AOTInductor does ",
                "not; write one with ", kSave);
  if (models.size() > 1) {
    Refuse("it holds ", models.size(), " programs, such as ", Quoted(models[0]), " and ",
           Quoted(models[1]),
           "; save each in an archive of its own, and convert them as NAME=FILE");
  }
  return models[0];
}

SharedBytes Archive::Read(const std::string& member, uint64_t largest) {
  if (const auto known = contents_.find(member); known != contents_.end()) return known->second;
  PTERON_EXPECT(Has(member), "it has no member ", Quoted(member));
  return contents_[member] = InMember(member, [&] {
           const uint64_t size = Check(zip_.SizeOf(members_[member]));
           if (size > largest) Refuse("it has ", size, " bytes, above the limit of ", largest);
           if (size > room_) {
             Refuse("with its ", size, " bytes, the archive inflates beyond the limit of ",
                    HumanBytes(kFreeBytes), " plus ", kMostInflation, " times its size");
           }
           room_ -= size;
           return Check(zip_.Map(members_[member]));
         });
}

std::string Archive::ReadWord(const std::string& member) {
  const std::string_view text = AsText(Read(member, kLongestWord).bytes);
  return std::string(text.substr(0, text.find_first_of("\r\n")));
}

void Archive::ReadPayloads(const std::string& folder, const std::string& config) {
  if (!Has(folder + config)) return;
  const SharedBytes json = Read(folder + config, kLargestJson);
  Payloads payloads = InMember(folder + config, [&] { return ParsePayloads(AsText(json.bytes)); });
  for (auto& [name, payload] : payloads) payload.member.insert(0, folder);
  payloads_.merge(payloads);
}

std::map<std::string, SharedBytes> Archive::ReadExtraFiles() {
  constexpr std::string_view kFolder = "extra/";
  std::map<std::string, SharedBytes> files;
  for (const auto& [name, index] : members_) {
    if (name.starts_with(kFolder) && !Read(name).bytes.empty())
      files[name.substr(kFolder.size())] = Read(name);
  }
  return files;
}

Archive::Stored Archive::Load(std::string_view name) {
  const auto found = payloads_.find(name);
  PTERON_EXPECT(found != payloads_.end(), "the archive does not say where it is stored");
  const Payload& payload = found->second;
  if (payload.is_pickled) {
    Refuse("it is pickled, as a tensor subclass such as torchao's is, and Pteron never unpickles; ",
           "export the float model and convert it with --quantize, or quantise it with PT2E");
  }
  return {&payload, ElementsOf(payload.meta, Read(payload.member))};
}

}  // namespace pteron::converter::pt2
