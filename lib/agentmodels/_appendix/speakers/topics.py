"""The subjects, foods and goods that the cases are about."""

TOPICS = {  # 16 to train on, 8 for validation and 24 to test
    "knows": """chess chemistry sailing French pottery tennis algebra gardening opera
    plumbing astronomy baking golf Latin geology knitting physics fishing poetry
    carpentry biology skiing jazz history sewing Spanish poker anatomy climbing painting
    economics ballet welding German archery botany photography rowing statistics yoga
    fencing music law weaving cricket Greek surfing geometry""",
    "wants": """coffee cheese olives fish cake tea mushrooms rice beer soup onions
    chocolate eggs wine beans honey liver pasta milk carrots curry bacon grapes yogurt
    pickles bread oysters spinach cider nuts lamb pears garlic pizza cabbage lemonade
    ham figs noodles salad cherries tofu pancakes shrimp melon sausages porridge
    peas""",
    "intends": """bicycle piano boat camera horse sofa guitar van clock tent laptop desk
    violin tractor mirror watch canoe rug stove drum ladder car lamp ring house phone
    painting bed telescope wardrobe saddle printer fridge scooter necklace table trumpet
    cow truck kettle coat radio farm vase goat bench flute trailer""",
}
