"""Rank training examples by the similarity of their gradients, with and without projection.

Needs ``pip install ".[torch]" transformers``, and downloads distilgpt2 (82 million parameters).
"""

import torch
from scipy.stats import spearmanr
from transformers import AutoModelForCausalLM, AutoTokenizer

import lowdim
from lowdim.torch import project_gradients

MODEL, K = "distilbert/distilgpt2", 4096
TRAINING = [
    "Simmer the onions in butter until they are soft and golden.",
    "Knead the dough for ten minutes, then leave it to rise.",
    "Season the soup with salt and pepper before serving.",
    "Bake the cake in a hot oven for forty minutes.",
    "The striker scored twice in the second half of the match.",
    "The coach praised his team after their third win of the season.",
    "A late penalty sent the visitors through to the final.",
    "She won the race by less than a second.",
    "The central bank raised interest rates to curb inflation.",
    "Shares fell sharply after the company cut its profit forecast.",
    "Investors moved their money into government bonds.",
    "The price of oil rose for a fourth week in a row.",
    "Astronomers have found a planet orbiting a nearby star.",
    "The telescope captured light from the most distant galaxy yet seen.",
    "A comet will pass close to the Sun next spring.",
    "The rover sent back pictures from the surface of Mars.",
]
QUERIES = [
    "Fry the garlic in olive oil until it is golden.",
    "The goalkeeper saved a penalty in the last minute of the match.",
    "Markets expect the bank to cut interest rates next month.",
    "Two small moons were seen orbiting the distant planet.",
]

device = "cuda" if torch.cuda.is_available() else "cpu"
tokenizer = AutoTokenizer.from_pretrained(MODEL)
model = AutoModelForCausalLM.from_pretrained(MODEL).to(device).eval()
# The last two blocks, so that the unprojected gradients also fit in memory for the comparison.
parameters = dict(model.transformer.h[-2:].named_parameters())


def gradients_of(texts):
    """Return each parameter's gradients, with the texts on the first axis."""
    each = []
    for text in texts:
        tokens = tokenizer(text, return_tensors="pt").input_ids.to(device)
        each.append(torch.autograd.grad(model(tokens, labels=tokens).loss, [*parameters.values()]))
    return dict(zip(parameters, map(torch.stack, zip(*each, strict=True)), strict=True))


def cosines(gram):
    """From all inner products, each query's cosine with each training example."""
    lengths = gram.diagonal().sqrt()
    return (gram / lengths / lengths[:, None])[len(TRAINING) :, : len(TRAINING)].cpu()


gradients = gradients_of(TRAINING + QUERIES)
projection = lowdim.Projection(sum(p.numel() for p in parameters.values()), K)
small = project_gradients(projection, gradients)

projected = cosines(small @ small.T)
exact = cosines(sum(g.flatten(1) @ g.flatten(1).T for g in gradients.values()))
print(f"Gradients of {projection.d:,} values, projected to {K:,}.")
for query, ours, true in zip(QUERIES, projected, exact, strict=True):
    print(f"\n{query}")
    print(f"  most similar, projected:   {TRAINING[ours.argmax()]}")
    print(f"  most similar, unprojected: {TRAINING[true.argmax()]}")
    print(f"  rank correlation {spearmanr(ours, true).statistic:.2f}")
print(f"\nCosines moved by at most {(projected - exact).abs().max():.3f}.")
