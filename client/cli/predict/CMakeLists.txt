verifyop_library(predict_command
  SOURCES predict.cc prediction_html.cc prediction_json.cc prediction_summary.cc prediction_text.cc
  DEPS verifyop_model)
