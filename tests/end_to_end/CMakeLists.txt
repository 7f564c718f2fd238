find_program(VERIFYOP_OPENSSL openssl REQUIRED)
verifyop_test(end_to_end
  SOURCES bad_input_test.cc gpu_test.cc listen_test.cc load_test.cc server_fixture.cc
          security_test.cc stream_test.cc verify_test.cc
  DEPS verifyop_proto verifyop_test_support)
target_compile_definitions(end_to_end_test PRIVATE
  VERIFYOP_FAKE_GPU_PATH="$<TARGET_FILE:verifyop_fake_gpu>"
  VERIFYOP_OPENSSL_PATH="${VERIFYOP_OPENSSL}")
add_dependencies(end_to_end_test verifyop_fake_gpu)
