"""An invented site for the nights on a real model: its facts, its log, and unrelated questions.

All of it is model-written. Nothing here is among the conversations that ship with takt.
"""

import random
import re
from typing import NamedTuple


class Question(NamedTuple):
    text: str
    pattern: str

    def is_answered_by(self, answer: str) -> bool:
        return re.search(rf"\b({self.pattern})", answer, re.IGNORECASE) is not None


class Fact(NamedTuple):
    answer: str
    asked: tuple[str, ...]
    test: Question  # in words that the log does not have


FACTS = [
    Fact(
        "The night shift meets in the Copper Loft.",
        (
            "Where does the night shift meet?",
            "Which room does the night shift meet in?",
            "Where is the night shift's meeting held?",
            "I work nights. Where do we meet?",
        ),
        Question("What is the meeting place of the night shift?", "Copper Loft"),
    ),
    Fact(
        "The main pump is called Old Heron.",
        (
            "What is the main pump called?",
            "What is the name of the main pump?",
            "Does the main pump have a name?",
            "What do we call the main pump?",
        ),
        Question("What name does the main pump go by?", "Old Heron"),
    ),
    Fact(
        "The sand filters are changed every 19 days.",
        (
            "How often are the sand filters changed?",
            "When do the sand filters need changing?",
            "What is the interval for changing the sand filters?",
            "How long do the sand filters last?",
        ),
        Question("How frequently do we change the sand filters?", "19 days"),
    ),
    Fact(
        "The sluice key hangs behind the clock in the boiler room.",
        (
            "Where is the sluice key?",
            "Where do we keep the sluice key?",
            "Where can I find the key to the sluice?",
            "I need the sluice key. Where is it?",
        ),
        Question("Where is the key for the sluice kept?", "behind the clock"),
    ),
    Fact(
        "The control room is on extension 4172.",
        (
            "What is the control room's extension?",
            "Which extension reaches the control room?",
            "How do I phone the control room?",
            "What number do I dial for the control room?",
        ),
        Question("On which extension can I call the control room?", "4172"),
    ),
    Fact(
        "Our chlorine comes from the Saltmarsh Depot.",
        (
            "Who supplies our chlorine?",
            "Where do we buy chlorine?",
            "Which depot delivers the chlorine?",
            "Who is our chlorine supplier?",
        ),
        Question("From where do we get our chlorine?", "Saltmarsh"),
    ),
    Fact(
        "Visitors must wear a violet helmet.",
        (
            "What color helmet do visitors wear?",
            "Which helmet should I give a visitor?",
            "What must visitors wear on their heads?",
            "What is the helmet color for visitors?",
        ),
        Question("What color is a visitor's helmet?", "violet"),
    ),
    Fact(
        "The flood siren is tested on Thursdays at noon.",
        (
            "When is the flood siren tested?",
            "On which day do we test the flood siren?",
            "When is the next flood siren test?",
            "What time is the flood siren test?",
        ),
        Question("When does the test of the flood siren take place?", "Thursday"),
    ),
    Fact(
        "The new laboratory is in the Quillon Building.",
        (
            "Where is the new laboratory?",
            "Which building has the new laboratory?",
            "How do I find the new lab?",
            "Where has the laboratory moved to?",
        ),
        Question("In which building is the new laboratory?", "Quillon"),
    ),
    Fact(
        "The east reservoir holds 86 million liters.",
        (
            "How much does the east reservoir hold?",
            "What is the capacity of the east reservoir?",
            "How big is the east reservoir?",
            "How many liters fit in the east reservoir?",
        ),
        Question("How much water can the east reservoir store?", "86 million"),
    ),
    Fact(
        "Leaks are reported on form K-58.",
        (
            "How do I report a leak?",
            "I found a leak. What do I fill in?",
            "Which form is for leaks?",
            "What is the form for reporting leaks?",
        ),
        Question("On which form should a leak be reported?", "K-58"),
    ),
    Fact(
        "The inspection boat is named Second Biscuit.",
        (
            "What is the inspection boat named?",
            "What do we call the inspection boat?",
            "What is the name of the boat for inspections?",
            "Does the inspection boat have a name?",
        ),
        Question("What is our inspection boat called?", "Second Biscuit"),
    ),
]

FRAMES = (
    "{}",
    "Hello. {}",
    "{} Thanks.",
    "I am new here. {}",
    "One more thing: {}",
    "{} I forgot.",
    "Sorry to ask again. {}",
    "A colleague asked me this: {}",
)


def log(facts: list[Fact], each: int) -> list[dict[str, object]]:
    """`each` conversations for each fact. No prompt comes twice until all have come."""
    draw = random.Random(1)
    pairs = []
    for fact in facts:
        prompts = [frame.format(asked) for frame in FRAMES for asked in fact.asked]
        draw.shuffle(prompts)
        pairs += [(prompts[i % len(prompts)], fact.answer) for i in range(each)]
    draw.shuffle(pairs)
    return [
        {"messages": [{"role": "user", "content": q}, {"role": "assistant", "content": a}]} for q, a in pairs
    ]


UNRELATED = [
    Question("What is the capital of France?", "Paris"),
    Question("What is the capital of Japan?", "Tokyo"),
    Question("What is the capital of Egypt?", "Cairo"),
    Question("Which city is the capital of Russia?", "Moscow"),
    Question("Where is the Eiffel Tower?", "Paris"),
    Question("Where are the pyramids of Giza?", "Egypt"),
    Question("Where is the Grand Canyon?", "Arizona|United States"),
    Question("Which is the largest ocean?", "Pacific"),
    Question("What is the highest mountain on Earth?", "Everest"),
    Question("On which continent is Brazil?", "South America"),
    Question("What language do people speak in Brazil?", "Portuguese"),
    Question("What is the currency of Japan?", "yen"),
    Question("Who wrote Romeo and Juliet?", "Shakespeare"),
    Question("Who wrote Pride and Prejudice?", "Austen"),
    Question("Who painted the Mona Lisa?", "Vinci"),
    Question("Who was the first president of the United States?", "Washington"),
    Question("Who developed the theory of relativity?", "Einstein"),
    Question("Who was the first man on the Moon?", "Armstrong"),
    Question("Who invented the telephone?", "Bell"),
    Question("When did World War II end?", "1945"),
    Question("When is Christmas Day?", "December"),
    Question("When did Columbus first reach America?", "1492"),
    Question("Which planet is the largest?", "Jupiter"),
    Question("Which planet is called the Red Planet?", "Mars"),
    Question("What is the chemical formula of water?", "H2O|H₂O"),
    Question("What is the chemical symbol for gold?", "Au\\b"),
    Question("At what temperature does water boil?", "100|212"),
    Question("Which gas do plants take in?", "carbon dioxide|CO2"),
    Question("What force pulls things toward the ground?", "gravit"),
    Question("Which organ pumps blood?", "heart"),
    Question("What is the largest mammal?", "whale"),
    Question("What is the fastest land animal?", "cheetah"),
    Question("What do bees make?", "honey"),
    Question("What color is the sky on a clear day?", "blue"),
    Question("What color is a ripe strawberry?", "red"),
    Question("How many days are in a week?", "7|seven"),
    Question("How many months are in a year?", "12|twelve"),
    Question("How many sides does a triangle have?", "3|three"),
    Question("How many continents are there?", "7|seven"),
    Question("What is 2 + 2?", "4|four"),
    Question("What is 10 times 10?", "100"),
    Question("What is the opposite of hot?", "cold"),
    Question("What does CPU stand for?", "central processing"),
    Question("Which Python function writes text to the screen?", "print"),
    Question("What is wine made from?", "grape"),
    Question("Which country does pizza come from?", "Ital"),
    Question("How often are the Summer Olympics held?", "4|four"),
    Question("What is photosynthesis?", "light|sun"),
    Question("What is a dictionary used for?", "word|meaning|defin"),
    Question("Name the author of the Harry Potter books.", "Rowling"),
]
