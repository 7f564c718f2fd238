find_package(Iconv REQUIRED)
find_package(libzip CONFIG REQUIRED)
find_package(nlohmann_json CONFIG REQUIRED GLOBAL)
find_package(ONNX CONFIG REQUIRED)
find_package(re2 CONFIG REQUIRED)

verifyop_library(tensor_files
  SOURCES bytes.cc json.cc npy.cc npz.cc onnx_tensor.cc
          printed_digits.cc safetensors.cc tensor_entry.cc tensor_file.cc text_dump.cc text_encoding.cc
          text_layout.cc text_log_prefix.cc text_scanner.cc text_table.cc text_words.cc
  DEPS verifyop_base verifyop_recorder nlohmann_json::nlohmann_json)
target_link_libraries(verifyop_tensor_files
  PRIVATE Iconv::Iconv libzip::zip ONNX::onnx_proto protobuf::libprotobuf re2::re2)
