"""The one path from a request to its lists.

    RecommendationRequest -> its scenario and `default`                scenarios.py
    RecommendationRequest -> histories and filters -> RankingQuery     engine.py, filtering.py
    RankingQuery -> retrieve -> rank -> post-process -> RankedItems    ranking.py, bulk.py
    RankedItems -> RecommendationResponse                              response.py

Evaluation already has items as positions, and so enters at the third line.
"""
