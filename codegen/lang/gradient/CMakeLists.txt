target_sources(tctune_lang PRIVATE
  backward.cc chain_rule.cc clamps.cc derivatives.cc domain.cc flow.cc formula.cc gradient.cc
  inference.cc invariance.cc inversion.cc lowering.cc names.cc polynomial.cc statement_text.cc
  work_limit.cc writer.cc)
