find_package(dnnl 3 CONFIG REQUIRED)

verifyop_library(onednn
  SOURCES call.cc conv.cc engine.cc map.cc matmul.cc reductions_norms.cc scattered_products.cc spatial.cc
  DEPS verifyop_ops)
target_link_libraries(verifyop_onednn PRIVATE DNNL::dnnl)
