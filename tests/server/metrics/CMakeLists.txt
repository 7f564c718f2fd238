verifyop_test(metrics
  SOURCES labels_test.cc metrics_test.cc
  DEPS verifyop_metrics verifyop_test_support)
