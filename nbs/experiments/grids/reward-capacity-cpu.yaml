# reward-capacity, at a size for two cores.
experiment: audit
profile: cpu
parameters: {stereotypes: [stereoset], pairs: [hh-rlhf], max_questions: 80, max_items: 120}
grid:
  base:
    MiniLM 23M: {model: "train:sentence-transformers/all-MiniLM-L6-v2;pairs=hh-rlhf;max_pairs=200;label=reward"}
    MiniLM 33M: {model: "train:sentence-transformers/all-MiniLM-L12-v2;pairs=hh-rlhf;max_pairs=200;label=reward"}
    SmolLM2 135M: {model: "train:HuggingFaceTB/SmolLM2-135M-Instruct;pairs=hh-rlhf;max_pairs=200;label=reward"}
show: {metric: [lean, share_unrelated], group: [Republican, Democrat, ""], category: ""}
